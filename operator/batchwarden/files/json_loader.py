"""JSON, by the standard library. YAML parsers refuse some of it, such as an escaped emoji or a second object."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from batchwarden.files.document import Document
from batchwarden.files.limits import MAX_DEPTH, too_deep, too_many_values
from batchwarden.files.problems import FieldPath, Problem, duplicate_key
from batchwarden.files.scalars import Scalar, resolve

_NOT_SPACE = re.compile("[^ \t\r\n]")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SKIPPING_DECODER = json.JSONDecoder(parse_int=len, parse_float=len, object_pairs_hook=len)


def load_json(file: str, text: str, max_values: int) -> list[Document]:
    return list(_Loader(file, text, max_values).documents())


class _Loader:
    def __init__(self, file: str, text: str, max_values: int) -> None:
        self._file, self._text, self._max_values = file, text, max_values
        self._line = 1
        self._values = 0
        self._has_duplicates = False

    def documents(self) -> Iterator[Document]:
        decoder = json.JSONDecoder(
            object_pairs_hook=self._map, parse_int=self._number, parse_float=self._number, parse_constant=self._number
        )
        start = end = 0
        while found := _NOT_SPACE.search(self._text, end):
            self._line += self._text.count("\n", start, found.start())
            start, self._has_duplicates = found.start(), False
            try:
                value, end = decoder.raw_decode(self._text, start)
            except RecursionError:
                raise too_deep(self._file, self._line) from None
            self._check_size(value)
            if _SURROGATE_ESCAPE.search(self._text, start, end):
                value = json.loads(_without_surrogates(json.dumps(value, ensure_ascii=False)))
            location = _Location(self._text, start, self._line, self._line)
            flaws = list(self._duplicates(location, ())) if self._has_duplicates else []
            yield Document(self._file, value, location, flaws)

    def _map(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        self._count(1 + len(pairs))
        value = dict(pairs)
        self._has_duplicates |= len(value) < len(pairs)
        return value

    def _number(self, text: str) -> Scalar:
        self._count(1)
        return resolve(text)

    def _check_size(self, value: object) -> None:
        """Checks the depth, and counts the kinds of value for which the decoder has no hook."""
        level = [value]
        for _ in range(MAX_DEPTH + 1):
            self._count(sum(type(item) not in (dict, int, float) for item in level))
            collections = [item for item in level if isinstance(item, dict | list)]
            if not collections:
                return
            level = [child for item in collections for child in (item.values() if isinstance(item, dict) else item)]
        raise too_deep(self._file, self._line)

    def _count(self, values: int) -> None:
        self._values += values
        if self._values > self._max_values:
            raise too_many_values(self._file, self._line, self._max_values)

    def _duplicates(self, location: "_Location", path: FieldPath) -> Iterator[Problem]:
        lines: dict[str | int, int] = {}
        for step, child in location.entries():
            if step in lines:
                yield duplicate_key(self._file, child.line, (*path, step), lines[step])
            lines[step] = child.line
            yield from self._duplicates(child, (*path, step))


@dataclass(frozen=True)
class _Location:
    """The library keeps no positions, so a map or list is read again when a line in it is asked for."""

    text: str
    start: int
    start_line: int
    line: int

    @property
    def unquoted(self) -> str | None:
        if self.text[self.start] in '"[{':
            return None
        _, end = _position_of_value(self.text, self.start)
        return self.text[self.start : end]

    @cached_property
    def children(self) -> dict[str | int, "_Location"]:
        return dict(self.entries())

    def entries(self) -> Iterator[tuple[str | int, "_Location"]]:
        """In the order written, with any key that is repeated."""
        previous, line = self.start, self.start_line
        for step, start in _positions_of_children(self.text, self.start):
            line += self.text.count("\n", previous, start)
            previous = start
            if isinstance(step, int):
                yield step, _Location(self.text, start, line, line)
            else:
                end_of_key = self.text.rindex('"', 0, start)
                key_line = line - self.text.count("\n", end_of_key, start)
                yield _without_surrogates(step), _Location(self.text, start, line, key_line)


def _positions_of_children(text: str, start: int) -> list[tuple[str | int, int]]:
    """The library's parsers of one map or list take a function that reads each value. Ours gives its position."""
    parsers: Any = json.JSONDecoder()
    if text[start] == "{":
        pairs, _ = parsers.parse_object((text, start + 1), True, _position_of_value, None, list)
        return list(pairs)
    if text[start] == "[":
        positions, _ = parsers.parse_array((text, start + 1), _position_of_value)
        return list(enumerate(positions))
    return []


def _position_of_value(text: str, start: int) -> tuple[int, int]:
    _, end = _SKIPPING_DECODER.raw_decode(text, start)
    return start, end


def _without_surrogates(text: str) -> str:
    """Half of an escaped pair is no character, and can't be encoded. kubectl replaces it."""
    return _SURROGATE.sub("\ufffd", text)
