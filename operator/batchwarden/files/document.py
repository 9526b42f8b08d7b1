"""One document of a file, or one part of a document."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from batchwarden.files.problems import FieldPath, Problem, Severity, shorten


class Location(Protocol):
    """Where and how a value is written."""

    @property
    def line(self) -> int:
        """For a value in a map, the line of its key."""

    @property
    def unquoted(self) -> str | None:
        """The text of a scalar that has no quotes."""

    @property
    def children(self) -> Mapping[str | int, "Location"]: ...


@dataclass(frozen=True)
class Document:
    file: str
    value: Any
    location: Location
    flaws: Sequence[Problem] = ()
    """In how it is written, such as a duplicate key. They matter only if the document does."""

    @property
    def line(self) -> int:
        return self.location.line

    def part(self, *path: str | int) -> "Document":
        inside = [replace(flaw, path=flaw.path[len(path) :]) for flaw in self.flaws if flaw.path[: len(path)] == path]
        return Document(self.file, *self._nearest(path), inside)

    def problem(self, path: FieldPath, message: str, severity: Severity = Severity.ERROR) -> Problem:
        _, location = self._nearest(path)
        return Problem(self.file, location.line, message, path, severity)

    def not_text(self, path: FieldPath) -> str:
        """Why a value that has to be text isn't, and what to write."""
        value, location = self._nearest(path)
        if isinstance(value, dict):
            return "write text, not a map; if it holds a colon and a space, put it in quotes"
        if isinstance(value, list):
            return "write text, not a list"
        written = shorten(location.unquoted or json.dumps(value))
        return f'without quotes, {written} is read as {describe(value)}; write "{written}"'

    def lost_characters(self) -> Iterator[FieldPath]:
        """The values that hold a byte which was not UTF-8."""
        return _lost_characters(self.value, ())

    def _nearest(self, path: FieldPath) -> tuple[Any, Location]:
        """The value at `path`, or else the closest one that encloses it."""
        value, location = self.value, self.location
        for step in path:
            if step not in location.children:
                break
            value, location = value[step], location.children[step]
        return value, location


def _lost_characters(value: object, path: FieldPath) -> Iterator[FieldPath]:
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _lost_characters(child, (*path, step))
    elif isinstance(value, str) and "\ufffd" in value:
        yield path


def describe(value: object) -> str:
    match value:
        case dict():
            return "a map"
        case list():
            return "a list"
        case str():
            return f"the text {json.dumps(shorten(value), ensure_ascii=False)}"
        case bool() | None:
            return json.dumps(value)
        case _:
            return f"the number {value}"
