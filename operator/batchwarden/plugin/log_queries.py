"""`logs --follow`: what to ask for in each round, and which lines have not been printed yet."""

from dataclasses import replace
from datetime import datetime, timedelta

from batchwarden.task_logs import CLOCK_SLACK, Line, Query, Source

# An entry can be listed only some time after it was received.
_OVERLAP = timedelta(seconds=30)


class Follower:
    """Reads each task's past once, and from then on what Logging has received, however old its timestamp."""

    def __init__(self) -> None:
        self._read: dict[str, frozenset[int] | None] = {}
        self._since: datetime | None = None
        self._seen: dict[tuple[datetime, str], datetime] = {}
        self._floor: tuple[datetime, str] | None = None

    def queries(self, sources: list[Source]) -> list[Query]:
        known, new = [], []
        for source in sources:
            if source.uid not in self._read:
                new.append(source)
                continue
            read = self._read[source.uid]
            if not (source.end and self._since and source.end + CLOCK_SLACK < self._since):
                known.append(replace(source, positions=read))
            if read is not None and source.positions and (further := source.positions - read):
                new.append(replace(source, positions=further))
        return [query for query in (Query(known, self._since), Query(new)) if query.sources]

    def is_news(self, line: Line, round_began: datetime) -> bool:
        key = (line.time, line.insert_id)
        if key in self._seen or (self._floor and key <= self._floor):
            return False
        if line.received >= _cursor(round_began):
            self._seen[key] = line.received
        return True

    def skip_through(self, line: Line) -> None:
        self._floor = (line.time, line.insert_id)

    def end_round(self, sources: list[Source], round_began: datetime) -> None:
        """`round_began` is by Logging's clock."""
        for source in sources:
            read = self._read.get(source.uid) or frozenset()
            self._read[source.uid] = None if source.positions is None else read | source.positions
        since = self._since = max(_cursor(round_began), self._since or _cursor(round_began))
        self._seen = {key: received for key, received in self._seen.items() if received >= since}


def _cursor(round_began: datetime) -> datetime:
    return (round_began - _OVERLAP).replace(microsecond=0)
