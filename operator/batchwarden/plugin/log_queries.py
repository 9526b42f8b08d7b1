"""What to ask Cloud Logging for, and which of its entries are news."""

import json
import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from batchwarden.api import Body
from batchwarden.plugin.log_sources import Source
from batchwarden.policy.clocks import timestamp

# The operator's clock stamps an attempt, and a VM's its entries.
_SLACK = timedelta(minutes=10)
# An entry can be listed only some time after it was received.
_OVERLAP = timedelta(seconds=30)
# A filter may have 20,000 characters. Beyond this, tasks are picked out here.
_MOST_TASKS_NAMED = 120
# Reported both as UID-group0-3 and as task/UID-group0-3/0/0.
_TASK_ID = re.compile(r"-group0-(\d+)(?:/[\d/]*)?$")


@dataclass(frozen=True, slots=True)
class Line:
    time: datetime
    insert_id: str
    received: datetime
    attempt: int
    index: int | None
    severity: str
    text: str


@dataclass(frozen=True)
class Query:
    sources: list[Source]
    received_since: datetime | None = None

    @property
    def projects(self) -> list[str]:
        return sorted({source.project for source in self.sources})

    @property
    def filter(self) -> str:
        names_tasks = sum(len(source.positions or ()) for source in self.sources) <= _MOST_TASKS_NAMED
        ends = [source.end for source in self.sources if source.end]
        terms = [
            f"logName={_any_of([f'projects/{project}/logs/batch_task_logs' for project in self.projects])}",
            f"({' OR '.join(_from(source, names_tasks=names_tasks) for source in self.sources)})",
            f'timestamp>="{timestamp(min(source.start for source in self.sources) - _SLACK)}"',
        ]
        if len(ends) == len(self.sources):
            terms.append(f'timestamp<="{timestamp(max(ends) + _SLACK)}"')
        if self.received_since:
            terms.append(f'receiveTimestamp>="{timestamp(self.received_since)}"')
        return " AND ".join(terms)

    def line_of(self, entry: Body) -> Line | None:
        """None for an entry that was not asked for."""
        labels = entry.get("labels", {})
        task = _TASK_ID.search(labels.get("task_id", ""))
        position = int(task[1]) if task else None
        source = next((source for source in self.sources if source.uid == labels.get("job_uid")), None)
        if source is None or (source.positions is not None and position not in source.positions):
            return None
        time = datetime.fromisoformat(entry["timestamp"])
        received = datetime.fromisoformat(entry.get("receiveTimestamp") or entry["timestamp"])
        text = entry.get("textPayload", json.dumps(entry["jsonPayload"]) if "jsonPayload" in entry else "")
        severity = entry.get("severity", "DEFAULT")
        return Line(
            time, entry.get("insertId", ""), received, source.attempt, source.index_at(position), severity, text
        )


def _any_of(values: list[str]) -> str:
    return f"({' OR '.join(map(json.dumps, values))})"


def _from(source: Source, *, names_tasks: bool) -> str:
    job = f"labels.job_uid={json.dumps(source.uid)}"
    if source.positions is None or not names_tasks:
        return job
    tasks = [f"-group0-{position}" for position in sorted(source.positions)]
    plain, in_a_path = _any_of([source.uid + task for task in tasks]), _any_of([f"{task}/" for task in tasks])
    return f"({job} AND (labels.task_id={plain} OR labels.task_id:{in_a_path}))"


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
            if not (source.end and self._since and source.end + _SLACK < self._since):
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
