"""Write the sample data: Iris from scikit-learn's copy, and generated sensor logs and shapes."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.path import Path as Polygon
from scipy.signal import lfilter
from sklearn.datasets import load_iris

FOLDER = Path(__file__).parent


def write_iris():
    iris = load_iris()
    frame = pl.DataFrame(iris.data, ["sepal_length", "sepal_width", "petal_length", "petal_width"])
    frame.with_columns(species=iris.target_names[iris.target]).write_csv(FOLDER / "iris.csv")


def write_sensors(rng, healthy=2_880, later=1_440):
    """A pump, read once a minute: two healthy days, then a day with five faults."""
    count = healthy + later

    def noise(size, memory=0.0):
        return size * lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(count))

    load = 0.6 * np.sin(np.arange(count) * 2 * np.pi / 240) + noise(0.4, 0.8)
    sensors = {
        "flow": 120 + 10 * load + noise(1),
        "pressure": 3 + 0.2 * load + noise(0.03),
        "current": 14 + 1.5 * load + noise(0.15),
        "temperature": 65 + noise(0.8, 0.7),
        "vibration": 2 + noise(0.1),
    }
    today = {name: values[healthy:] for name, values in sensors.items()}
    today["pressure"][200] = 9.1
    today["flow"][430:470] -= 8
    today["vibration"][700:740] += rng.normal(0, 0.5, 40)
    today["temperature"][950:1010] = today["temperature"][949]
    today["current"][1250:1290] += np.linspace(0.5, 3, 40)
    fault = np.zeros(later, int)
    fault[np.r_[200, 430:470, 700:740, 950:1010, 1250:1290]] = 1

    times = [(datetime(2025, 3, 3) + timedelta(minutes=row)).isoformat(" ") for row in range(count)]
    frame = pl.DataFrame({"time": times} | {name: values.round(2) for name, values in sensors.items()})
    frame.head(healthy).write_csv(FOLDER / "sensors_normal.csv")
    frame.tail(later).with_columns(fault=fault).write_csv(FOLDER / "sensors_faults.csv")


def write_shop(rng, healthy=21 * 96, later=10 * 96):
    """A web shop, read every quarter of an hour: three weeks with an outage, then ten eventful days."""
    rows = np.arange(healthy + later)
    days, hours = rows // 96, rows % 96 / 4
    busy = np.exp(-(((hours - 14) / 4.5) ** 2)) * np.where(days % 7 < 5, 1, 0.4)
    orders = rng.poisson(40 + 460 * busy)
    latency = 120 + 60 * busy + rng.normal(0, 4, len(rows)) + 150 * (hours == 3)
    orders[9 * 96 + 50 : 9 * 96 + 62] //= 10
    # An afternoon at the night's level, a deploy that slows each request, and a spike on top of that.
    orders[healthy + 2 * 96 + 52 : healthy + 2 * 96 + 64] = rng.poisson(40, 12)
    latency[healthy + 4 * 96 + 40 :] += 45
    latency[healthy + 8 * 96 + 70 : healthy + 8 * 96 + 73] += 90

    times = [(datetime(2025, 3, 3) + timedelta(minutes=15 * row)).isoformat(" ") for row in rows.tolist()]
    frame = pl.DataFrame({"time": times, "orders": orders, "latency_ms": latency.round(1)})
    frame.head(healthy).write_csv(FOLDER / "shop_normal.csv")
    frame.tail(later).write_csv(FOLDER / "shop_later.csv")


def write_fleet(rng, healthy=5 * 96, later=96):
    """Six hosts, read every quarter of an hour: five healthy days, then one on which two go wrong."""
    rows = np.arange(healthy + later)
    busy = np.exp(-(((rows % 96 / 4 - 14) / 4.5) ** 2))
    times = [(datetime(2025, 3, 3) + timedelta(minutes=15 * row)).isoformat(" ") for row in rows.tolist()]
    # Idle CPU, what the busiest hour adds to it, and memory.
    hosts = {
        "web-1": (20, 40, 35),
        "web-2": (25, 45, 40),
        "db-1": (55, 25, 80),
        "db-2": (35, 10, 75),
        "cache-1": (8, 4, 60),
        "batch-1": (70, 0, 25),
    }
    frames = []
    for host, (idle, swing, memory) in hosts.items():
        cpu = (idle + swing * busy) * rng.normal(1, 0.04, len(rows))
        if host == "cache-1":
            # Doubled, it is still less than most of the others use.
            cpu[healthy + 40 : healthy + 52] *= 2
        memory = rng.normal(memory, 1, len(rows))
        frame = pl.DataFrame({"time": times, "host": host, "cpu": cpu.round(1), "memory": memory.round(1)})
        frames.append(frame.head(healthy + 72) if host == "db-2" else frame)
    frame = pl.concat(frames).sort("time", maintain_order=True)
    frame.head(healthy * len(hosts)).write_csv(FOLDER / "fleet_train.csv")
    frame.slice(healthy * len(hosts)).write_csv(FOLDER / "fleet_live.csv")


def write_parcels(rng, count=2_000):
    """Parcels of two services, with four mistakes."""
    express, size = rng.random(count) < 0.3, rng.lognormal(3.2, 0.4, count)
    sides = size[:, None] * [1.4, 1, 0.7] * rng.lognormal(0, 0.06, (count, 3))
    kilos = sides.prod(axis=1) / 5_000 * rng.lognormal(0, 0.1, count)
    fee = 3 * kilos**0.6 * np.where(express, 2.5, 1) * rng.lognormal(0, 0.04, count)
    hours = np.where(express, 20, 60) * rng.lognormal(0, 0.2, count)
    kilos[411] *= 10
    sides[876, :2] = 0
    fee[1_290] /= 10
    hours[np.flatnonzero(express)[500]] = 110
    sent = [
        datetime(2025, 5, 1) + timedelta(minutes=int(minute)) for minute in rng.integers(43_200, size=count)
    ]
    pl.DataFrame(
        {
            "parcel_no": 70_000 + rng.permutation(count),
            "service": np.where(express, "express", "standard"),
            "sent": sent,
            "delivered": [time + timedelta(hours=span) for time, span in zip(sent, hours, strict=True)],
            **dict(zip(("length", "width", "height"), sides.T.round(1), strict=True)),
            "kg": kilos.round(2),
            "fee": fee.round(2),
        }
    ).write_csv(FOLDER / "parcels.csv", datetime_format="%F %R")


def in_ring(points):
    distance = np.hypot(*(points - 0.5).T)
    return (distance >= 1 / 6) & (distance <= 1 / 3)


def in_cross(points):
    return (np.abs(points - 0.5) <= 0.1).any(axis=1)


def in_intersection(points):
    return (np.abs(points - 0.5) <= 0.1).sum(axis=1) == 1


def in_pentagram(points):
    angles = np.radians(-90 + 36 * np.arange(10))
    radii = np.tile([1, np.sin(np.radians(18)) / np.sin(np.radians(54))], 5) / 3
    return Polygon(0.5 + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]).contains_points(points)


def write_shape(name, inside, rng):
    """2,000 uniform points inside the shape (label 0), then 1,000 outside it (label 1)."""
    points = rng.random((30_000, 2)).round(4)
    chosen = np.vstack([points[inside(points)][:2_000], points[~inside(points)][:1_000]])
    labels = (~inside(chosen)).astype(int)
    pl.DataFrame({"x": chosen[:, 0], "y": chosen[:, 1], "label": labels}).write_csv(FOLDER / f"{name}.csv")


if __name__ == "__main__":
    write_iris()
    write_sensors(np.random.default_rng(0))
    write_parcels(np.random.default_rng(0))
    write_shop(np.random.default_rng(0))
    write_fleet(np.random.default_rng(0))
    for shape in (in_ring, in_cross, in_intersection, in_pentagram):
        write_shape(shape.__name__.removeprefix("in_"), shape, np.random.default_rng(0))
