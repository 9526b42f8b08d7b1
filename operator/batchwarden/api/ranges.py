"""Sets of task indexes, written as Kubernetes Jobs write them: `0-4,7,9-10`."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

# Every reconcile checks an array's ranges. They seldom change, and each can be 300 kB long.
_REMEMBERED = 16


def _span(part: str) -> range:
    first, _, last = part.partition("-")
    start = int(first)
    return range(start, (int(last) if last else start) + 1)


def _spans(text: str | None) -> Iterator[range]:
    return map(_span, text.split(",") if text else ())


def parse_ranges(text: str | None) -> list[int]:
    indexes: list[int] = []
    for part in text.split(",") if text else ():
        if "-" in part:
            indexes += _span(part)
        else:  # several times faster, and a long text has mostly these
            indexes.append(int(part))
    return indexes


@lru_cache(_REMEMBERED)
def count_ranges(text: str | None) -> int:
    return sum(map(len, _spans(text)))


@lru_cache(_REMEMBERED)
def rises_to_at_most(text: str, last: int) -> bool:
    following = 0
    for span in _spans(text):
        if not following <= span.start < span.stop <= last + 1:
            return False
        following = span.stop
    return True


def format_ranges(indexes: Iterable[int]) -> str:
    return add_to_ranges(None, indexes)


def add_to_ranges(text: str | None, indexes: Iterable[int]) -> str:
    """It walks the ranges in `text`, and not every index in them."""
    own = set(indexes)
    if not own:
        return text or ""
    spans = [(span.start, span.stop) for span in _spans(text)]
    starts, stops = sorted(i for i in own if i - 1 not in own), sorted(i + 1 for i in own if i + 1 not in own)
    merged: list[tuple[int, int]] = []
    for start, stop in sorted([*spans, *zip(starts, stops, strict=True)]):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(stop, merged[-1][1])
        else:
            merged.append((start, stop))
    return ",".join(f"{start}-{stop - 1}" if stop - start > 1 else str(start) for start, stop in merged)


def first_ranges(text: str, length: int) -> str:
    """As many whole ranges as fit in `length` characters."""
    return text if len(text) <= length else text[: length + 1].rpartition(",")[0]


def abridge_ranges(text: str, length: int = 60, count: int | None = None) -> str:
    """For a sentence. `count` is how many indexes there are, if `text` has only the first of them."""
    shown = first_ranges(text, length)
    more = (count or count_ranges(text)) - count_ranges(shown)
    return f"{shown} and {more} more" if more else shown


def number_of_indexes(count: int) -> str:
    return "1 index" if count == 1 else f"{count} indexes"
