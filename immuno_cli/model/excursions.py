"""What a series has shown, and which rows stand out from it enough to wake someone.

Rows are cut into blocks, and each signal's peak in each block is remembered. The *floor* lies a margin above
what all but a few blocks reach. A row stands out if it passes the floor and what the last days have shown.
Arrays of signals run over side, view and column.
"""

from dataclasses import dataclass, replace

import numpy as np

from immuno_cli.columns.rows import DAY, HOUR
from immuno_cli.model.norms import Norms
from immuno_cli.model.signals import LEAD, WIDTHS, View, empty_lead, least_heights, peaks_of, views, watched
from immuno_cli.numeric.arrays import Floats, Ints, Mask, medians
from immuno_cli.numeric.rolling import highest
from immuno_cli.stored import shaped, stored

_KEPT_BLOCKS = 1_024
# At a block an hour, about a day's worst.
_TAIL = 0.03
# Shares of the range between the usual peaks: above them, and above a recent peak.
_MARGIN, _RECORD = 0.3, 0.1
# In blocks. What the last two days have shown is no news, unless it is so many floors high and the last hours
# were calm.
_DAYS, _HOURS, _GROSS = 48, 6, 2
# The blocks of one long excursion that are not remembered, so that it cannot make its repeat look usual.
_FORGOTTEN = 24
# For so many rows after an alert, only a leap by this factor is another. Later it takes this much: less than
# double, so that a second step like the first counts.
_HOLD, _LEAP, _WORSE = 32, 4, 1.75
# Where rows are far apart, the hold lasts two days, or else so many rows.
_LEAST_HOLD = 10
# By view. Long means have had fewer tries, and roughness has a longer tail than its range suggests.
_WIDER = np.array([1, 1.15, 1.3, 1, 1.6])[:, None]
# Rows without timestamps are taken to be five minutes apart, as most monitoring is.
_ASSUMED_STEP = 300
# How much wider the margins get for e times as many chances of a false alert.
_CROWDING = 0.2
# The row of the last alert before there is one.
_LONG_AGO = -(10**9)
_SIGNALS = ("sides", "views", "SIGNALS")


@dataclass(frozen=True)
class Alert:
    row: int
    view: View
    # Among the numeric columns; the score comes after them.
    column: int


@stored("told")
@dataclass
class Told:
    """What the last alerts have said already."""

    row: int
    floors_high: float
    # Each signal's height, and the block in which that excursion began.
    heights: Floats = shaped(*_SIGNALS)
    began: Ints = shaped(*_SIGNALS, kind="i")
    hold: int = _HOLD

    def news(self, row: int, heights: Floats, floors: Floats, beyond: Mask, began: Ints) -> Mask:
        """Which of the signals that are beyond their bar are worth an alert. Notes the row as told."""
        known, high = np.where(self.began == began, self.heights, 0), heights / floors
        holding = row - self.row <= self.hold
        if holding:
            news = beyond & (high >= _LEAP * self.floors_high) & (WIDTHS == 1)
        else:
            news = beyond & (heights >= _WORSE * known)
        if news.any():
            self.row, self.floors_high = row, float(np.nanmax(high[:, View.DEVIATION], initial=1))
            self.floors_high = max(self.floors_high, float(high[news].max())) if holding else self.floors_high
        if news.any() or holding:
            self.heights = np.where(high > 1, np.fmax(known, heights), self.heights)
            self.began = np.where(high > 1, began, self.began)
        return news


@stored("excursions")
@dataclass(frozen=True, eq=False)
class Excursions:
    block_rows: int
    # The blocks of a day; 0 if they are too long or too short to show what happens daily.
    day: int
    # The more signals and blocks an hour, the more chances of a false alert, and the wider the margins.
    crowd: float
    # Whole blocks so far, and the count at which the floor is next renewed.
    blocks: int
    renewal: int
    told: Told
    watched: Mask = shaped(*_SIGNALS, kind="b")
    grain: Floats = shaped("SIGNALS")
    # How far the trained rhythm itself takes the views of the readings.
    foreseen: Floats = shaped(*_SIGNALS, finite=False)
    # The unfinished block, after its lead.
    rows: Floats = shaped("two", "rows", "SIGNALS", finite=False)
    # Each block's peaks, NaN where forgotten; its mean deviation; and the latest peaks, none forgotten.
    peaks: Floats = shaped("kept", *_SIGNALS, finite=False)
    means: Floats = shaped("kept", "SIGNALS")
    latest: Floats = shaped("latest", *_SIGNALS, finite=False)
    # How many blocks in a row have been above the floor.
    runs: Ints = shaped(*_SIGNALS, kind="i")
    usual: Floats = shaped(*_SIGNALS)
    floor: Floats = shaped(*_SIGNALS, finite=False)

    @classmethod
    def fit(cls, sources: Floats, norms: Norms, alone: bool) -> "Excursions":
        """From the training rows' `signals.sources`."""
        _, count, columns = sources.shape
        # A block is an hour, within 4 to 12 rows. A fast series gets 12 minutes, if training has 48 of those.
        an_hour = HOUR / (norms.step or _ASSUMED_STEP)
        size = min(int(max(np.clip(round(an_hour), 4, 12), min(an_hour // 5, count // 48))), count)
        crowd = 1 + _CROWDING * float(np.log(max(columns - 1, 1) * max(an_hour / size, 1)))
        day = round(DAY / norms.step / size) if norms.step else 0
        day = day if DAY // HOUR <= day < _KEPT_BLOCKS // 2 else 0
        lead = empty_lead(columns)
        rows = np.concatenate([lead, sources[:, count % size :]], axis=1)[:, -LEAD - _KEPT_BLOCKS * size :]
        blocks = views(rows, size)
        peaks = peaks_of(blocks)
        rhythm = sources[1] - sources[0]
        # Without a rhythm all rows are alike, and a few tell as much.
        rhythm = rhythm if rhythm.any() else rhythm[: LEAD + 1]
        foreseen = np.concatenate([lead, [np.zeros_like(rhythm), rhythm]], axis=1)
        foreseen = np.fmax.reduce(peaks_of(views(foreseen, len(rhythm))))
        foreseen[:, : View.READING] = foreseen[1, View.ROUGHNESS] = np.nan
        zeros, reach = np.zeros(peaks.shape[1:], int), max(_DAYS, 2 * day + 1)
        return cls(
            block_rows=size,
            day=day,
            crowd=crowd,
            blocks=len(peaks),
            renewal=0,
            told=Told(
                _LONG_AGO,
                1.0,
                zeros.astype(float),
                zeros - 1,
                int(np.clip(2 * DAY / (norms.step or 1), _LEAST_HOLD, _HOLD)),
            ),
            watched=watched(columns, alone),
            grain=np.append(norms.grain, 0),
            foreseen=foreseen,
            rows=lead,
            peaks=peaks,
            means=blocks[View.DEVIATION].mean(axis=1),
            latest=np.concatenate([np.full((reach, *zeros.shape), np.nan, np.float32), peaks])[-reach:],
            runs=zeros,
            usual=zeros.astype(float),
            floor=zeros.astype(float),
        )._renewed()

    def observe(self, sources: Floats, alarms: Mask, adapts: bool) -> tuple[list[Alert], "Excursions"]:
        """The next rows that stand out, and the memory after them. The score counts only in `alarms`.

        A series that `adapts` also learns its daily routines.
        """
        alerts, memory, start = list[Alert](), replace(self, told=replace(self.told)), 0
        while start < len(alarms):
            stop = start + (memory.renewal - memory.blocks) * self.block_rows - (memory.rows.shape[1] - LEAD)
            found, memory = memory._under_one_floor(sources[:, start:stop], alarms[start:stop], adapts)
            alerts += [replace(alert, row=start + alert.row) for alert in found]
            memory, start = memory._renewed() if memory.blocks == memory.renewal else memory, stop
        return alerts, memory

    @property
    def _span(self) -> Floats:
        return np.broadcast_to(np.maximum(self.usual.sum(axis=0), 0), self.usual.shape)

    @property
    def _middle(self) -> Floats:
        return self.usual - self._span / 2

    def _renewed(self) -> "Excursions":
        ranked = np.sort(np.ascontiguousarray(np.moveaxis(self.peaks, 0, -1)))
        count = np.maximum((~np.isnan(ranked)).sum(axis=-1), 1)
        places = np.maximum(count - 1 - np.ceil(_TAIL * count - 1e-9).astype(int), 0)
        usual = np.nan_to_num(np.take_along_axis(ranked, places[..., None], -1)[..., 0])
        # A weekly job is too rare to be usual by its count.
        memory = replace(self, usual=np.fmax(usual, self.foreseen))
        # A short history says less of the tail.
        margin = _MARGIN * memory._span * (1 + 4 / np.sqrt(count)) * _WIDER
        # Nor may two steps of a coarse reading, or what skewed noise gives now and then, be enough.
        margin = np.maximum(margin, least_heights(self.grain, WIDTHS))
        margin = np.maximum(margin, self._skewed_tails())
        # The score rises with every column's noise.
        margin[..., -1] = np.maximum(2 * margin[..., -1], 0.1)
        floor = np.where(self.watched, memory.usual + self.crowd * margin, np.inf).astype(np.float32)
        return replace(
            memory, floor=floor, renewal=self.blocks + int(np.clip(self.blocks // 8, 1, _KEPT_BLOCKS // 4))
        )

    def _skewed_tails(self) -> Floats:
        """From how far a block usually reaches above and below its own mean, which a step does not change."""
        arms = medians(self.peaks[:, :, View.DEVIATION] - np.stack([self.means, -self.means], axis=1))
        arms = np.maximum(np.nan_to_num(arms), 1e-9)
        tails = (arms * np.clip(arms / arms[::-1], 1, 3) ** 2.5)[:, None] * np.minimum(1.5 / WIDTHS, 1)
        tails[0, View.ROUGHNESS] = tails[:, View.ROUGHNESS].max(axis=0)
        tails[..., -1] = 0
        return tails

    def _under_one_floor(self, new: Floats, alarms: Mask, adapts: bool) -> tuple[list[Alert], "Excursions"]:
        size, rows = self.block_rows, np.concatenate([self.rows, new], axis=1)
        blocks = views(rows, size)
        peaks = peaks_of(blocks)
        over, runs, alerts = peaks > self.floor, np.zeros(peaks.shape, np.int32), []
        if (hot := np.asarray(over.any(axis=0))).any():
            numbers = np.arange(len(over))[:, None]
            runs[:, hot] = numbers - np.maximum.accumulate(
                np.where(over[:, hot], -1 - self.runs[hot], numbers)
            )
            alerts = self._alerts(blocks, peaks, self._bars(peaks, hot, adapts), runs, alarms)

        whole = (rows.shape[1] - LEAD) // size
        # One excursion may fill a sixth of the tail. If it goes on and on, it is what this series shows now.
        most = max(1, _TAIL / 6 * min(self.renewal, _KEPT_BLOCKS))
        kept = np.where((runs > most) & (runs <= most + _FORGOTTEN), np.nan, peaks)
        return alerts, replace(
            self,
            blocks=self.blocks + whole,
            rows=rows[:, whole * size :].copy(),
            peaks=np.concatenate([self.peaks, kept[:whole]])[-_KEPT_BLOCKS:],
            means=np.concatenate([self.means, blocks[View.DEVIATION][:whole].mean(axis=1)])[-_KEPT_BLOCKS:],
            latest=np.concatenate([self.latest, peaks[:whole]])[-len(self.latest) :],
            runs=runs[whole - 1] if whole else self.runs,
        )

    def _bars(self, peaks: Floats, hot: Mask, adapts: bool) -> Floats:
        """What each block's rows must pass, from earlier blocks alone.

        Only `hot` signals are above a floor.
        """
        floor, middle, record = self.floor[hot], self._middle[hot], _RECORD * self._span[hot]
        earlier = np.concatenate([self.latest[:, hot], peaks[:-1, hot]])
        hours, days = (highest(earlier, count)[-len(peaks) :] + record for count in (_HOURS, _DAYS))
        if adapts and self.day:
            # What came at about this time on both of the last two days is a routine, such as a job whose
            # start wanders too much for the rhythm.
            near, last = highest(earlier, 3), len(self.latest) - 1
            routine = np.minimum(*(near[last - lag :][: len(peaks)] for lag in (self.day, 2 * self.day)))
            hours = np.fmax(hours, middle + _WORSE * (routine - middle))
        bars = np.full(peaks.shape, np.inf, np.float32)
        bars[:, hot] = np.fmax(np.fmax(floor, hours), np.minimum(days, middle + _GROSS * (floor - middle)))
        return bars

    def _alerts(
        self, blocks: list[Floats], peaks: Floats, bars: Floats, runs: Ints, alarms: Mask
    ) -> list[Alert]:
        size, seen, middle, alerts = self.block_rows, self.rows.shape[1] - LEAD, self._middle, []
        floors = self.floor - middle
        for block in np.flatnonzero((peaks > bars).any(axis=(1, 2, 3))).tolist():
            highs = np.stack([view[block] for view in blocks], axis=1)
            values, began = np.stack([highs, -highs], axis=1), self.blocks + block + 1 - runs[block]
            beyond = values > bars[block]
            for place in np.flatnonzero(beyond.any(axis=(1, 2, 3))).tolist():
                if (row := block * size + place - seen) < 0:
                    continue
                beyond[place, ..., -1] &= alarms[row]
                if not beyond[place].any():
                    continue
                heights = values[place] - middle
                news = self.told.news(
                    (self.blocks + block) * size + place, heights, floors, beyond[place], began
                )
                if news.any():
                    _, view, column = np.unravel_index(
                        np.where(news, heights / floors, 0).argmax(), news.shape
                    )
                    alerts.append(Alert(row, View(int(view)), int(column)))
        return alerts
