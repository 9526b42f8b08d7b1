"""Shows what executed scripts print."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeAlias


class OutputLine(NamedTuple):
    job_id: str
    task_index: int
    text: str


OnOutput: TypeAlias = Callable[[OutputLine], None]


def print_output(line: OutputLine) -> None:
    text = "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in line.text.removesuffix("\r"))
    with suppress(OSError, ValueError):  # a closed terminal is no reason to lose track of processes
        print(f"[{line.job_id}/{line.task_index}] {text}", file=sys.stderr, flush=True)
