"""List filters. The grammar follows Google's AIP-160, in which OR binds tighter than AND.

conjunction = disjunction { ["AND"] disjunction }
disjunction = term { "OR" term }
term        = ("NOT" | "-") term | "(" conjunction ")" | field operator values
values      = value | "(" value { "OR" value } ")"
"""

import operator
import re
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import Any

from batchwarden.emulator.errors import ApiError, invalid_field
from batchwarden.emulator.messages import JobStatus, Message, TaskStatus, get_seconds
from batchwarden.emulator.readings import Readings

Predicate = Callable[[Any], bool]
Comparison = Callable[[list[str], str, str], Predicate]

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*\'"""
_ATOM = rf"(?:{_STRING}|[\w*][\w*-]*)"
_TOKEN = re.compile(rf"{_ATOM}(?:\.{_ATOM})*|!=|<=|>=|[=<>:()-]")
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    ":": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MAX_DEPTH = 50
_LABEL_SOURCES: dict[str, Callable[[Message], list[Message]]] = {
    "labels": lambda job: [job.labels],
    "allocationpolicy.labels": lambda job: [job.allocation_policy.labels],
    "runnables.labels": lambda job: [r.labels for r in job.task_groups[0].task_spec.runnables],
}
SEVERITIES = ("DEFAULT", "DEBUG", "INFO", "NOTICE", "WARNING", "ERROR", "CRITICAL", "ALERT", "EMERGENCY")
_LOG_TIMES = {"timestamp": "time", "receivetimestamp": "received"}
_LOG_TEXTS = {
    "logname": "log_name",
    "insertid": "insert_id",
    "textpayload": "text",
    "resource.type": "source.resource_type",
}
_LOG_LABELS = {"labels": "labels", "resource.labels": "source.resource_labels"}


def job_filter(text: str, readings: Readings) -> Predicate:
    """A test of a Job message."""
    return _job_filter(text, readings.filter_refuses_in_progress_states, readings.label_keys_need_quotes)


@lru_cache(32)  # a client that polls sends the same filter each time
def _job_filter(text: str, refuses_in_progress_states: bool, keys_need_quotes: bool) -> Predicate:
    def compare(path: list[str], symbol: str, value: str) -> Predicate:
        is_about_state = _field_name(path) == "status.state"
        if refuses_in_progress_states and is_about_state and value.endswith("_IN_PROGRESS"):
            raise _bad(f"jobs cannot be filtered by the state {value}")
        return _compare_job(path, symbol, value)

    return _Parser(text, compare, keys_need_quotes=keys_need_quotes).parse()


def task_filter(text: str) -> Predicate:
    """A test of a task state's name."""
    return _Parser(text, _compare_task).parse()


def log_filter(text: str) -> Predicate:
    """A test of a log entry."""
    return _Parser(text, _compare_entry).parse()


def _bad(reason: str) -> ApiError:
    return invalid_field("filter", reason)


def _unquote(atom: str) -> str:
    return re.sub(r"\\(.)", r"\1", atom[1:-1]) if re.fullmatch(_STRING, atom) else atom


class _Parser:
    def __init__(self, text: str, compare: Comparison, *, keys_need_quotes: bool = False) -> None:
        if stray := _TOKEN.sub("", text).strip():
            raise _bad(f"unexpected character {stray[0]}")
        self._tokens: list[str] = _TOKEN.findall(text)[::-1]
        self._compare = compare
        self._keys_need_quotes = keys_need_quotes

    def parse(self) -> Predicate:
        if not self._tokens:
            return lambda _: True
        predicate = self._conjunction(0)
        if self._tokens:
            raise _bad(f"unexpected {self._tokens[-1]}")
        return predicate

    def _accept(self, *choices: str) -> bool:
        found = bool(self._tokens) and self._tokens[-1] in choices
        if found:
            self._tokens.pop()
        return found

    def _word(self, what: str) -> str:
        if not self._tokens:
            raise _bad(f"expected {what} at the end")
        token = self._tokens.pop()
        if token in _OPERATORS or token in ("(", ")", "-", "AND", "OR", "NOT"):
            raise _bad(f"expected {what}, found {token}")
        return token

    def _conjunction(self, depth: int) -> Predicate:
        parts = [self._disjunction(depth)]
        while self._tokens and self._tokens[-1] != ")":
            self._accept("AND")
            parts.append(self._disjunction(depth))
        return parts[0] if len(parts) == 1 else lambda item: all(part(item) for part in parts)

    def _disjunction(self, depth: int) -> Predicate:
        parts = [self._term(depth)]
        while self._accept("OR"):
            parts.append(self._term(depth))
        return parts[0] if len(parts) == 1 else lambda item: any(part(item) for part in parts)

    def _term(self, depth: int) -> Predicate:
        if depth > _MAX_DEPTH:
            raise _bad("it is nested too deeply")
        if self._accept("NOT", "-"):
            negated = self._term(depth + 1)
            return lambda item: not negated(item)
        if self._accept("("):
            inner = self._conjunction(depth + 1)
            if not self._accept(")"):
                raise _bad("a parenthesis is not closed")
            return inner
        return self._comparison()

    def _comparison(self) -> Predicate:
        field = self._word("a field")
        if not self._tokens or self._tokens[-1] not in _OPERATORS:
            raise _bad(f"expected an operator after {field}")
        symbol = self._tokens.pop()
        if self._keys_need_quotes and "-" in re.sub(_STRING, "", field):
            raise _bad(f"the key in {field} has a hyphen, so it needs quotes")
        path = [_unquote(atom) for atom in re.findall(_ATOM, field)]
        is_list = self._accept("(")
        tests = [self._compare(path, symbol, _unquote(self._word("a value")))]
        while is_list and self._accept("OR"):
            tests.append(self._compare(path, symbol, _unquote(self._word("a value"))))
        if is_list and not self._accept(")"):
            raise _bad("a list of values takes only OR, and ends with a parenthesis")
        return tests[0] if len(tests) == 1 else lambda item: any(test(item) for test in tests)


def _field_name(path: list[str]) -> str:
    """One spelling for createTime and create_time, or State and state."""
    return ".".join(path).replace("_", "").lower()


def _check_equality(symbol: str, path: list[str]) -> None:
    if symbol not in ("=", ":", "!="):
        raise _bad(f"{'.'.join(path)} cannot be compared with {symbol}")


def _state_number(states: Any, name: str) -> int:
    try:
        return int(states.Value(name))
    except ValueError:
        raise _bad(f"{name} is not a state") from None


def _compare_job(path: list[str], symbol: str, value: str) -> Predicate:
    if source := _LABEL_SOURCES.get(_field_name(path[:-1])):
        key = path[-1]
        if (symbol, value) == (":", "*"):
            return lambda job: any(key in labels for labels in source(job))
        _check_equality(symbol, path)
        should_have = symbol != "!="
        return lambda job: any(labels.get(key) == value for labels in source(job)) == should_have
    field = _field_name(path)
    if field == "status.state":
        _check_equality(symbol, path)
        same, state = _OPERATORS[symbol], _state_number(JobStatus.State, value)
        return lambda job: same(job.status.state, state)
    if field == "createtime":
        compare, time = _OPERATORS[symbol], _timestamp(value)
        return lambda job: compare(round(get_seconds(job.create_time), 6), time)
    raise _bad(f"jobs cannot be filtered by {'.'.join(path)}")


def _compare_task(path: list[str], symbol: str, value: str) -> Predicate:
    if _field_name(path) != "state":
        raise _bad(f"tasks cannot be filtered by {'.'.join(path)}")
    _check_equality(symbol, path)
    same, wanted = _OPERATORS[symbol], _state_number(TaskStatus.State, value)
    return lambda state: same(TaskStatus.State.Value(state), wanted)


def _compare_entry(path: list[str], symbol: str, value: str) -> Predicate:
    field, compare = _field_name(path), _OPERATORS[symbol]
    if field in _LOG_TIMES:
        time_of, time = operator.attrgetter(_LOG_TIMES[field]), round(_timestamp(value), 6)
        return lambda entry: compare(time_of(entry), time)
    if field == "severity":
        if value.upper() not in SEVERITIES:
            raise _bad(f"{value} is not a severity")
        return lambda entry: compare(SEVERITIES.index(entry.severity), SEVERITIES.index(value.upper()))
    if field in _LOG_TEXTS:
        return _compare_text(operator.attrgetter(_LOG_TEXTS[field]), symbol, value)
    if source := _LOG_LABELS.get(_field_name(path[:-1])):
        labels_of = operator.attrgetter(source)
        return _compare_text(lambda entry: labels_of(entry).get(path[-1]), symbol, value)
    raise _bad(f"the emulator cannot filter entries by {'.'.join(path)}")


def _compare_text(text_of: Callable[[Any], str | None], symbol: str, value: str) -> Predicate:
    """As Cloud Logging does: case is ignored, `:` finds a substring, and a missing field matches nothing."""
    compare = operator.contains if symbol == ":" else _OPERATORS[symbol]
    wanted = "" if (symbol, value) == (":", "*") else value.casefold()
    return lambda entry: (text := text_of(entry)) is not None and compare(text.casefold(), wanted)


def _timestamp(text: str) -> float:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        time = None
    if time is None or time.tzinfo is None:
        raise _bad(f'{text} is not a time like "2025-01-31T12:00:00Z"')
    return time.timestamp()
