"""The published methods, one number at a time, sharing no code with the package."""

import math

from scipy.stats import norm


def windows(rows, n):
    """Every n consecutive rows as an m×n matrix, which has one matrix row for each data column."""
    return [list(zip(*rows[start : start + n], strict=True)) for start in range(len(rows) - n + 1)]


def row_distance(s, d):
    """Eq. 1."""
    size = math.sqrt(sum(value**2 for value in s) + sum(value**2 for value in d))
    return math.dist(s, d) / size if size else 0.0


def matrix_distance(s, d):
    """Eq. 2."""
    return math.sqrt(sum(row_distance(s_k, d_k) ** 2 for s_k, d_k in zip(s, d, strict=True)))


def passes_coverage_test(covered, trials, p, alpha):
    """Eq. 3, once there are trials enough for its normal approximation."""
    if trials * p < 5 - 1e-9 or trials * (1 - p) < 5 - 1e-9:
        return False
    return covered / math.sqrt(trials * p * (1 - p)) - math.sqrt(trials * p / (1 - p)) >= norm.isf(alpha)


def generate(candidates, radius_of, distance, p, alpha, most, stop="test"):
    """Table 1. Gives each detector's centre and radius; `radius_of` is None for a candidate in self."""
    detectors, k, j, in_a_row = [], 0, 0, 0
    for x in candidates:
        if any(distance(x, centre) <= radius for centre, radius in detectors):
            k, j, in_a_row = k + 1, j + 1, in_a_row + 1
            if in_a_row * (1 - p) >= 1 - 1e-9 if stop == "naive" else passes_coverage_test(j, k, p, alpha):
                return detectors
        elif (radius := radius_of(x)) is not None:
            k, in_a_row = k + 1, 0
            detectors.append((x, radius))
            if len(detectors) == most:
                return detectors
    raise AssertionError("too few candidates")


def ring(centre, selves):
    distances = [matrix_distance(centre, s) for s in selves]
    return min(distances), max(distances)


def ball_radius(centre, selves, self_radius):
    """Steps 18 to 23."""
    radius = ring(centre, selves)[0] - self_radius
    return radius if radius >= 0 else None


def is_outside_a_ring(window, centres, rings):
    return any(
        not least <= matrix_distance(centre, window) <= greatest
        for centre, (least, greatest) in zip(centres, rings, strict=True)
    )


def nearest_distance(point, others):
    return min(math.dist(point, other) for other in others)


def sphere_radius(centre, selves, self_radius, rule, fixed_radius):
    nearest = nearest_distance(centre, selves)
    if nearest < self_radius:
        return None
    if rule == "fixed":
        return fixed_radius if nearest >= self_radius + fixed_radius else None
    return nearest if rule == "boundary-aware" else nearest - self_radius


def is_inside_a_sphere(point, centres, radii):
    return any(math.dist(point, centre) < radius for centre, radius in zip(centres, radii, strict=True))


def level(point, representatives, radii):
    """Positive selection: no level within the first radius, and one more beyond each."""
    beyond = sum(nearest_distance(point, representatives) > radius for radius in radii)
    return ["", "low", "medium", "high"][beyond]


def from_shells(points, centres, count, d=None, r=None):
    """Innermost shells first, each giving in its turn the point farthest from those already taken."""
    clusters = [[] for _ in centres]
    for point in points:
        distances = [math.dist(point, centre) for centre in centres]
        clusters[distances.index(min(distances))].append((min(distances), point))
    shells, last = [], int(max(max(cluster)[0] for cluster in clusters) / d) if d else 2
    for number in range(last + 1):
        for cluster in clusters:
            spacing = d or max(cluster)[0] / 3
            shells.append([p for distance, p in cluster if min(int(distance / spacing), last) == number])
    taken = []
    for _ in range(r or count):
        for shell in shells:
            left = [point for point in shell if point not in taken]
            if left and len(taken) < count:
                taken.append(max(left, key=lambda p: nearest_distance(p, taken)) if taken else left[0])
    return taken
