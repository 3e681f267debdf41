"""Cache the change points of each metric on its default branch. They are computed again only when it grows."""

import threading
from functools import lru_cache

from bringup.insight.trends import series_history
from bringup.store.database import Database
from bringup.store.history_json import MetricChange
from bringup.store.metrics import Series, matching_series, version_of
from bringup.store.repository_filter import Repositories
from bringup.tuples import NamedTuple


class SeriesVersion(NamedTuple):
    """A series, with a number that says how far it has grown."""

    series: Series
    number: int  # it grows with the series


class Trend(NamedTuple):
    """The recent values and the change points of a series."""

    version: int
    recent: list[float]
    changes: list[MetricChange]
    runs: dict[str, int]  # by the commit of each change, unless it was imported


class Trends:
    """This caches the trends of all series."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: dict[int, Trend] = {}
        self._lock = threading.Lock()

    def find(self, containing: str, repositories: Repositories) -> list[SeriesVersion]:
        """Return the matching series that have a history, by name."""
        chosen = matching_series(self._database, containing, repositories)
        return [SeriesVersion(series, number) for series in chosen if (number := version_of(self._database, series))]

    def is_known(self, version: SeriesVersion) -> bool:
        """Tell whether the cache has the trend of this version or a later one."""
        return version.series.id in self._known and self._known[version.series.id].version >= version.number

    def of(self, version: SeriesVersion) -> Trend:
        """Return the trend of a series, computing it if it is not cached."""
        with self._lock:
            if not self.is_known(version):
                self._known[version.series.id] = self._compute(version)
            return self._known[version.series.id]

    def _compute(self, version: SeriesVersion) -> Trend:
        if not (history := series_history(self._database, version.series)):  # it has just expired
            return Trend(version.number, [], [], {})
        moved = {change["commit"] for change in history["changes"]}
        runs = {one["commit"]: int(one["run"]) for one in history["points"] if one["commit"] in moved and one["run"]}
        return Trend(version.number, history["recent"], history["changes"], runs)


@lru_cache(1)
def trends_in(database: Database) -> Trends:
    """Return the one cache of a database."""
    return Trends(database)
