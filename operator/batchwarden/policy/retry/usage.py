"""What an index has used of its budgets. An array keeps that in `status.indexLedger`, which is a stored format."""

import base64
import gzip
from collections.abc import Mapping
from functools import cache, lru_cache
from itertools import compress, count
from operator import add, sub
from typing import NamedTuple

from pydantic_core import from_json, to_json

from batchwarden.api.job import Retry
from batchwarden.api.status import BatchJobStatus, BudgetsUsed
from batchwarden.api.units import parse_memory_mib
from batchwarden.api.vocabulary import Budget

_COLUMNS = ("preemptions", "hostErrors", "failures", "grownMemoryMib")


class Usage(NamedTuple):
    preemptions: int = 0
    host_errors: int = 0
    failures: int = 0
    grown_memory_mib: int = 0

    @classmethod
    def of_run(cls, status: BatchJobStatus) -> "Usage":
        """That of a lone task or a gang; or in an array, the sum over its indexes."""
        used, grown = status.budgets_used, status.grown_memory
        return cls(used.preemptions, used.host_errors, used.failures, parse_memory_mib(grown) if grown else 0)

    @classmethod
    def allowed_by(cls, retry: Retry) -> "Usage":
        most_memory_mib = retry.grow_memory.max_mib if retry.grow_memory else 0
        return cls(retry.preemptions, retry.host_errors, retry.failures, most_memory_mib)

    def of(self, budget: Budget) -> int:
        return int(getattr(self, budget.name.lower()))

    def plus_one(self, budget: Budget) -> "Usage":
        return self._replace(**{budget.name.lower(): self.of(budget) + 1})

    def plus(self, other: "Usage") -> "Usage":
        """This and `minus` are about the three budgets, and leave memory out."""
        return Usage(*map(add, self[:3], other[:3]))

    def minus(self, other: "Usage") -> "Usage":
        return Usage(*map(sub, self[:3], other[:3]))

    @property
    def budgets_used(self) -> BudgetsUsed:
        return BudgetsUsed(preemptions=self.preemptions, host_errors=self.host_errors, failures=self.failures)

    @property
    def charges(self) -> int:
        return self.preemptions + self.host_errors + self.failures


UNUSED = Usage()


def write_ledger(usages: Mapping[int, Usage]) -> str | None:
    """As compressed columns, since ranges of indexes for each count could outgrow etcd."""
    if not usages:
        return None
    length, columns = max(usages) + 1, {}
    for position, name in enumerate(_COLUMNS):
        column = columns[name] = [0] * length
        for index, usage in usages.items():
            column[index] = usage[position]
    return base64.b64encode(gzip.compress(to_json(columns), compresslevel=6, mtime=0)).decode()


# One decision asks several times.
@lru_cache(2)
def read_ledger(text: str | None) -> Mapping[int, Usage]:
    if not text:
        return {}
    stored = from_json(gzip.decompress(base64.b64decode(text)))
    columns = [stored[name] for name in _COLUMNS]
    if len({len(column) for column in columns}) > 1:
        raise ValueError("the ledger's columns differ in length")
    indexes = sorted({index for column in columns if any(column) for index in compress(count(), column)})
    rows = zip(*([column[index] for index in indexes] for column in columns), strict=True)
    shared = cache(Usage._make)  # most indexes have used the same as many others
    return dict(zip(indexes, map(shared, rows), strict=True))
