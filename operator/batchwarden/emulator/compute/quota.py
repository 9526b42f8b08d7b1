"""The ledger of quota in use."""

from collections import defaultdict
from typing import NamedTuple

from batchwarden.emulator.compute.metrics import GLOBAL_METRICS, VmShape, charges, hardware_charges
from batchwarden.emulator.conditions import Conditions


class Shortage(NamedTuple):
    metric: str
    region: str | None  # None for a project-wide quota
    limit: float
    usage: float
    wanted: float


class Ledger:
    """Counts every metric, limited or not, since a limit may be set while VMs run."""

    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self._usage: defaultdict[tuple[str, str | None, str], float] = defaultdict(float)
        self._reserved: defaultdict[tuple[str | None, str], float] = defaultdict(float)

    def count_reservations(self) -> None:
        """Reservations hold their quota whether or not a VM uses them."""
        self._reserved.clear()
        for name, region in (self._conditions.world.regions or {}).items():
            for reservation in region.reservations:
                shape = reservation.shape(name)
                for key, amount in hardware_charges(shape, {}).items():
                    self._reserved[_scope(shape, key), key] += amount * reservation.count

    def usage(self, project: str, region: str | None, metric: str) -> float:
        return self._usage.get((project, region, metric), 0) + self._reserved.get((region, metric), 0)

    def shortage(self, shape: VmShape) -> Shortage | None:
        """The first quota that has no room for one more such VM."""
        regional = self._conditions.region(shape.region).quotas
        for key, wanted in charges(shape, regional).items():
            region = _scope(shape, key)
            limits = regional if region else self._conditions.global_quotas
            metric = key.partition(":")[0]
            limit = limits.get(key, limits.get(metric))
            usage = self.usage(shape.project, region, key)
            if limit is not None and usage + wanted > limit:
                return Shortage(metric, region, limit, usage, wanted)
        return None

    def take(self, shape: VmShape) -> dict[str, float]:
        """Charge for one VM. Keep the result for `give_back`: new limits can change which metric applies."""
        amounts = charges(shape, self._conditions.region(shape.region).quotas)
        for key, amount in amounts.items():
            self._usage[shape.project, _scope(shape, key), key] += amount
        return amounts

    def give_back(self, shape: VmShape, amounts: dict[str, float]) -> None:
        for key, amount in amounts.items():
            self._usage[shape.project, _scope(shape, key), key] -= amount


def _scope(shape: VmShape, metric: str) -> str | None:
    return None if metric in GLOBAL_METRICS else shape.region
