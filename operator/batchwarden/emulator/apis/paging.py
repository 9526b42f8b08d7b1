"""Page tokens. Each holds the last item's sort key, so items that come and go never shift a page."""

import base64
import itertools
import json
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from batchwarden.emulator.errors import invalid_field
from batchwarden.emulator.names import digest
from batchwarden.emulator.readings import Readings

_PAGE_SIZE = 500  # the default, and also the most that a page holds
_SMALL_PAGE_SIZE = 100

T = TypeVar("T")


class Pager:
    """One request for a page. `query` is whatever must stay the same from page to page."""

    def __init__(self, readings: Readings, page_size: int, page_token: str, *query: str) -> None:
        if page_size < 0:
            raise invalid_field("pagesize", f"page size {page_size} must not be negative")
        if readings.large_pages == "Refused" and page_size > _SMALL_PAGE_SIZE:
            raise invalid_field("pagesize", f"page size {page_size} must be at most {_SMALL_PAGE_SIZE}")
        self._size = page_size or _PAGE_SIZE
        self._most = _SMALL_PAGE_SIZE if readings.large_pages == "Cut" else _PAGE_SIZE
        self._query = digest(*query)
        self.after: Any = self._read(page_token, page_size) if page_token else None

    def _read(self, token: str, requested_size: int) -> Any:
        size, after = read_token(self._query, token)
        # Batch compares with the size as sent, so leaving it out works for the first page only.
        if requested_size != size:
            raise invalid_field(
                "pagesize",
                f"mismatching token page size error : request page size ({requested_size}) != token page size ({size})",
            )
        return after

    def take(self, items: Iterable[T], key: Callable[[T], int | str]) -> tuple[list[T], str]:
        """A page of the items that follow `after`, and a token if it is full, even when nothing is left."""
        limit = min(self._size, self._most)
        page = list(itertools.islice(items, limit))
        if len(page) < limit:
            return page, ""
        return page, write_token(self._query, self._size, key(page[-1]))


def write_token(query: str, *values: object) -> str:
    return base64.urlsafe_b64encode(json.dumps([*values, digest(query, *values)[:16]]).encode()).decode()


def read_token(query: str, token: str) -> list[Any]:
    try:
        *values, check = json.loads(base64.urlsafe_b64decode(token))
    except (ValueError, TypeError, RecursionError):
        raise invalid_field("page_token", "the token is malformed") from None
    if check != digest(query, *values)[:16]:
        raise invalid_field("page_token", "the token is from a list with another parent, filter or order")
    return list(values)
