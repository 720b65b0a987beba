"""Settings, resolved once into the steps that fitting takes. The paper preset is one value of this."""

from dataclasses import dataclass, fields, replace

from immuno_cli.algorithms import ALGORITHMS
from immuno_cli.algorithms.protocol import Fit, Generation, Options, Repertoire, SelfSet
from immuno_cli.model.cuts import FixedCut, RateCut
from immuno_cli.numeric.arrays import Rng
from immuno_cli.settings import SEASONS, Settings, duration

_OF_ALGORITHMS = {item.name for algorithm in ALGORITHMS.values() for item in fields(algorithm.options)}


@dataclass(frozen=True)
class Recipe:
    fit: Fit
    options: Options
    cut: RateCut | FixedCut
    seed: int
    scale: str
    # None while it is still to be chosen.
    window: int | None
    least_window: int
    direction: tuple[str, ...]
    tolerance: tuple[str, ...]
    # In seconds; None where it is to be found.
    period: float | None
    # What the default forms add to the published ones.
    finds_rhythm: bool
    chooses_window: bool = True
    summarises: bool = True
    guards: bool = True
    cleans: bool = True
    samples: bool = True
    # Whether held-out rows are scored. A fixed cut needs them for p-values only.
    holds_out: bool = True
    # False for a scan: the rows may hold any faults, and are themselves to be judged.
    vetted: bool = True

    @classmethod
    def of(cls, settings: Settings) -> "Recipe":
        algorithm = ALGORITHMS[settings.algorithm]
        options = algorithm.options(*(getattr(settings, item.name) for item in fields(algorithm.options)))
        recipe = cls(
            algorithm.fit,
            options,
            RateCut(settings.false_alarm_rate),
            settings.seed,
            settings.scale,
            settings.window,
            algorithm.least_window,
            settings.direction,
            settings.tolerance,
            None
            if settings.season in ("auto", "none")
            else SEASONS.get(settings.season) or duration(settings.season),
            finds_rhythm=settings.season != "none",
        )
        if settings.self_radius is None:
            return recipe
        levels = settings.radii[1:] if settings.radii else None
        return replace(
            recipe,
            fit=algorithm.fit_published,
            cut=FixedCut(settings.self_radius if algorithm.positive else 0.0, levels),
            finds_rhythm=recipe.period is not None,
            chooses_window=False,
            summarises=False,
            guards=False,
            cleans=False,
            samples=False,
        )

    @property
    def window_rows(self) -> int:
        return self.window or 1

    @property
    def calibrated(self) -> bool:
        """Whether a false alarm rate gives the verdict."""
        return isinstance(self.cut, RateCut)

    @property
    def relates_cells(self) -> bool:
        """Whether a guard checks each cell against the rest of its row."""
        return self.guards and self.window_rows == 1

    def for_verdicts_only(self) -> "Recipe":
        return replace(self, holds_out=self.calibrated)

    def unread(self) -> set[str]:
        """The settings that make no difference to it."""
        unread = _OF_ALGORITHMS - self.options.read() - {"scale", "self_radius"}
        return unread if self.calibrated else unread | {"false_alarm_rate"}

    def place_detectors(self, self_set: SelfSet, rng: Rng) -> tuple[Repertoire, Generation]:
        return self.fit(self_set, self.options, rng)
