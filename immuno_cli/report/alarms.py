"""The alarms of a run, cut down to the highest ones, the gravest incidents and the columns to blame."""

import polars as pl

MOST_LISTED = 20
# `excess` is how far the score lies above the threshold. Summed, it ranks incidents and columns, so that
# both a short spike and a long drift come before a stray alarm.
ALARM = pl.Schema(
    {
        "row": pl.Int64,
        "time": pl.String,
        "score": pl.Float64,
        "excess": pl.Float64,
        "level": pl.String,
        "column": pl.Int64,
        "reason": pl.String,
    }
)


class AlarmLog:
    """Groups alarms by the rule of core.incidents, but a block at once, as it need not announce them."""

    def __init__(self, gap: int, least_alarms: int) -> None:
        self.gap, self.least_alarms = gap, least_alarms
        self.highest = ALARM.to_frame()
        self.blame = self.highest.select("column", "excess", alarms=pl.lit(1))
        self._closed_count = 0
        self._open = _each_an_incident(self.highest)
        self._closed = self._open.with_row_index("number")

    def add(self, alarms: pl.DataFrame) -> None:
        self.highest = _greatest(pl.concat([self.highest, alarms]), "score")
        blame = pl.concat([self.blame, alarms.select("column", "excess", alarms=pl.lit(1))])
        self.blame = blame.group_by("column").sum().sort("excess", "column", descending=[True, False])
        incidents = self._join_close_ones(pl.concat([self._open, _each_an_incident(alarms)]))
        # The last one may go on in the next block.
        closed, self._open = self._numbered(incidents.head(-1)), incidents.tail(1)
        self._closed = _greatest(pl.concat([self._closed, closed]), "excess")
        self._closed_count += len(closed)

    @property
    def incident_count(self) -> int:
        return self._closed_count + len(self._numbered(self._open))

    @property
    def gravest_incidents(self) -> pl.DataFrame:
        """In the order in which they began."""
        return _greatest(pl.concat([self._closed, self._numbered(self._open)]), "excess").sort("number")

    def _join_close_ones(self, incidents: pl.DataFrame) -> pl.DataFrame:
        quiet_rows = pl.col("start_row") - pl.col("end_row").shift() - 1
        return (
            incidents.group_by(group=(quiet_rows > self.gap).fill_null(True).cum_sum(), maintain_order=True)
            .agg(
                pl.col("start_row", "start_time").first(),
                pl.col("end_row", "end_time").last(),
                pl.col("alarms", "excess").sum(),
                pl.col("score", "level", "reason").get(pl.col("score").arg_max()),
            )
            .drop("group")
        )

    def _numbered(self, incidents: pl.DataFrame) -> pl.DataFrame:
        counted = incidents.filter(pl.col("alarms") >= self.least_alarms)
        return counted.with_row_index("number", self._closed_count + 1)


def _each_an_incident(alarms: pl.DataFrame) -> pl.DataFrame:
    return alarms.select(
        pl.col("row", "time").name.prefix("start_"),
        pl.col("row", "time").name.prefix("end_"),
        pl.lit(1, pl.Int64).alias("alarms"),
        pl.col("excess", "score", "level", "reason"),
    )


def _greatest(frame: pl.DataFrame, column: str) -> pl.DataFrame:
    kept = frame.sort(column, descending=True, maintain_order=True).head(MOST_LISTED)
    # A slice would keep the text of its whole block alive; a copy lets it go.
    return pl.DataFrame(kept.to_dict(as_series=False), kept.schema)
