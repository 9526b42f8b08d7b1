"""Tasks' logs in Cloud Logging: the filter that asks for them, and the lines that its entries hold."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from batchwarden.api import Body
from batchwarden.policy.deadlines import timestamp

# An attempt's times are by the operator's clock and an entry's are by a VM's, so the two may differ.
CLOCK_SLACK = timedelta(minutes=10)
_LONGEST_FILTER = 20_000
# Beyond this, a filter would be too long, and tasks are picked out here.
_MOST_TASKS_NAMED = 120
# Reported both as UID-group0-3 and as task/UID-group0-3/0/0.
_TASK_ID = re.compile(r"-group0-(\d{1,9})(?:/[\d/]{0,40})?$")


@dataclass(frozen=True)
class LoggedAttempt:
    """An attempt that has a Batch job, as the status or Batch describes it."""

    number: int
    job: str
    uid: str
    start: datetime
    end: datetime | None
    """When it had ended at the latest."""
    has_failed: bool
    indexes: Sequence[int]
    """Empty if it is no array's, or if the status has dropped the list."""


@dataclass(frozen=True)
class Source:
    """The tasks of one attempt whose logs are wanted."""

    attempt: int
    project: str
    uid: str
    start: datetime
    end: datetime | None
    indexes: Sequence[int] | None
    """The user's index for each of Batch's tasks, if that is known."""
    positions: frozenset[int] | None
    """The tasks that are wanted, by Batch's numbers. None for all."""

    def index_at(self, position: int | None) -> int | None:
        indexes = self.indexes or ()
        return indexes[position] if position is not None and position < len(indexes) else None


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
            f'timestamp>="{timestamp(min(source.start for source in self.sources) - CLOCK_SLACK)}"',
        ]
        if len(ends) == len(self.sources):
            terms.append(f'timestamp<="{timestamp(max(ends) + CLOCK_SLACK)}"')
        if self.received_since:
            terms.append(f'receiveTimestamp>="{timestamp(self.received_since)}"')
        return " AND ".join(terms)

    def in_parts(self) -> list["Query"]:
        """Each has a filter that Logging accepts."""
        if len(self.filter) < _LONGEST_FILTER or len(self.sources) == 1:
            return [self]
        half = len(self.sources) // 2
        halves = (replace(self, sources=self.sources[:half]), replace(self, sources=self.sources[half:]))
        return [part for query in halves for part in query.in_parts()]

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
