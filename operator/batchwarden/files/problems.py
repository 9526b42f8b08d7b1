"""What is wrong with a file, and where."""

import difflib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

FieldPath = tuple[str | int, ...]


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True)
class Problem:
    file: str
    line: int | None
    message: str
    path: FieldPath = ()
    severity: Severity = Severity.ERROR

    @property
    def is_error(self) -> bool:
        return self.severity is Severity.ERROR

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def field(self) -> str:
        return field_name(self.path)

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.place, self.field, self.message)))


class Unreadable(Exception):
    """Nothing can be made of a file."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(str(problem))
        self.problem = problem


def field_name(path: FieldPath) -> str:
    def step(part: str | int) -> str:
        if isinstance(part, int):
            return f"[{part}]"
        return f".{part}" if re.fullmatch(r"[\w-]{1,80}", part, re.ASCII) else f"[{json.dumps(shorten(part))}]"

    return "".join(map(step, path)).removeprefix(".")


def line_of(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def shorten(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:77]}..."


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    by_letters = {_letters(choice): choice for choice in choices}
    found = difflib.get_close_matches(_letters(word[:100]), by_letters, n=1, cutoff=cutoff)
    return by_letters[found[0]] if found else None


def _letters(word: str) -> str:
    return re.sub("[-_ ]", "", word.lower())
