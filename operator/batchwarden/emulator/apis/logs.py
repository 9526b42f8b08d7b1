"""Cloud Logging: keeps what tasks print, and answers `entries:list`."""

import itertools
import operator
import re
from collections import deque
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from batchwarden.emulator.apis.filters import SEVERITIES, log_filter
from batchwarden.emulator.apis.paging import read_token, write_token
from batchwarden.emulator.apis.ratelimit import RateLimiter
from batchwarden.emulator.batch.state import JobState
from batchwarden.emulator.conditions import Conditions
from batchwarden.emulator.errors import Json, invalid, invalid_field
from batchwarden.emulator.names import GROUP, PROJECT, Names, digest

MAX_ENTRIES = 100_000
MAX_CHARACTERS = 16_000_000

_MAX_FILTER_LENGTH = 20_000
_DEFAULT_PAGE_SIZE = 50
_MAX_PAGE_SIZE = 1000


class _Source(NamedTuple):
    """What all the entries of one job share."""

    project: str
    resource_type: str
    resource_labels: dict[str, str]
    labels: dict[str, str]


class Entry(NamedTuple):
    time: float
    serial: int
    received: float
    source: _Source
    task_index: int
    severity: str
    text: str

    @property
    def position(self) -> list[float]:
        """Its place in a list, as a page token holds it."""
        return [self.time, self.serial]

    @property
    def insert_id(self) -> str:
        return f"{self.serial:014x}"

    @property
    def log_name(self) -> str:
        return f"projects/{self.source.project}/logs/batch_task_logs"

    @property
    def labels(self) -> dict[str, str]:
        return self.source.labels | {"task_id": f"{self.source.labels['job_uid']}-{GROUP}-{self.task_index}"}

    def to_json(self) -> Json:
        return {
            "textPayload": self.text,
            "insertId": self.insert_id,
            "resource": {"type": self.source.resource_type, "labels": dict(self.source.resource_labels)},
            "timestamp": _rfc3339(self.time),
            "severity": self.severity,
            "labels": self.labels,
            "logName": self.log_name,
            "receiveTimestamp": _rfc3339(self.received),
        }


class Logs:
    def __init__(self, conditions: Conditions, rate_limiter: RateLimiter, names: Names) -> None:
        self._conditions = conditions
        self._rate_limiter = rate_limiter
        self._names = names
        self._entries: deque[Entry] = deque()
        self._characters = 0
        self._serials = itertools.count(1)
        self._sources: dict[JobState, _Source] = {}

    def add(self, job: JobState, index: int, lines: Iterable[str], severity: str, now: float, age: float = 0) -> None:
        if severity not in SEVERITIES:
            raise invalid_field("severity", f"{severity} is not one of {', '.join(SEVERITIES)}")
        if not job.logs_to_cloud:
            return
        if job not in self._sources:
            self._sources[job] = _source(job)
        time, received = round(now - age, 6), round(now, 6)
        for text in lines:
            self._entries.append(Entry(time, next(self._serials), received, self._sources[job], index, severity, text))
            self._characters += len(text)
        while len(self._entries) > MAX_ENTRIES or self._characters > MAX_CHARACTERS:
            self._characters -= len(self._entries.popleft().text)

    def forget(self, job: JobState) -> None:
        """Its entries stay, as in Cloud Logging."""
        self._sources.pop(job, None)

    def list_entries(self, request: Json, now: float) -> Json:
        if unknown := request.keys() - {"resourceNames", "filter", "orderBy", "pageSize", "pageToken"}:
            raise invalid(f'Invalid JSON payload received. Unknown name "{min(unknown)}": Cannot find field.')
        projects = self._projects(_field(request, "resourceNames", []))
        for project in projects:
            self._rate_limiter.admit_log_read(project, now)
        text, order, size = _filter_order_and_size(request)
        wanted = log_filter(text)
        query, token = digest(projects, text, order), _field(request, "pageToken", "")
        after, empty_pages = read_token(query, token) if token else (None, 0)

        entries = self._entries_after(after, projects, descending=order.endswith("desc"))
        page = list(itertools.islice(filter(wanted, entries), size + 1))
        if not page:
            return {}
        if empty_pages < self._conditions.world.logging.empty_pages:
            return {"nextPageToken": write_token(query, after, empty_pages + 1)}
        reply: Json = {"entries": [entry.to_json() for entry in page[:size]]}
        if len(page) > size:
            reply["nextPageToken"] = write_token(query, page[size - 1].position, 0)
        return reply

    def _entries_after(self, position: list[float] | None, projects: list[str], *, descending: bool) -> list[Entry]:
        entries = sorted((entry for entry in self._entries if entry.source.project in projects), reverse=descending)
        if position is None:
            return entries
        follows = operator.lt if descending else operator.gt
        return [entry for entry in entries if follows(entry.position, position)]

    def _projects(self, names: list[Any]) -> list[str]:
        if not names or not all(re.fullmatch(f"projects/{PROJECT}", str(name)) for name in names):
            raise invalid_field("resource_names", 'give a list such as ["projects/my-project"]')
        return sorted({self._names.project_id(name.removeprefix("projects/")) for name in names})


def _filter_order_and_size(request: Json) -> tuple[str, str, int]:
    text, order = _field(request, "filter", ""), _field(request, "orderBy", "timestamp asc")
    size = _field(request, "pageSize", _DEFAULT_PAGE_SIZE)
    if len(text) > _MAX_FILTER_LENGTH:
        raise invalid_field("filter", f"it is longer than {_MAX_FILTER_LENGTH} characters")
    if order not in ("timestamp", "timestamp asc", "timestamp desc"):
        raise invalid_field("order_by", 'it must be "timestamp asc" or "timestamp desc"')
    if not 0 < size <= _MAX_PAGE_SIZE:
        raise invalid_field("page_size", f"it must be between 0 and {_MAX_PAGE_SIZE}")
    return text, order, size


def _field(request: Json, name: str, default: Any) -> Any:
    value = request.get(name) or default
    if type(value) is not type(default):
        raise invalid(f"Invalid value at '{name}': expected one like {default!r}, found {value!r}")
    return value


def _source(job: JobState) -> _Source:
    project, uid, zone = job.name.project, job.message.uid, job.plan.zones[0]
    labels = {**job.message.labels, "job_uid": uid, "task_group_name": job.message.task_groups[0].name}
    if job.message.logs_policy.cloud_logging_option.use_generic_task_monitored_resource:
        return _Source(project, "generic_task", {"project_id": project, "location": zone, "job": uid}, labels)
    resource = {"resource_container": project, "location": zone, "job_id": uid}
    return _Source(project, "batch.googleapis.com/Job", resource, labels)


def _rfc3339(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")
