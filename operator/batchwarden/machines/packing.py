"""How many of an array's tasks may share a VM, and how much of its memory each task then has."""

from typing import NamedTuple

from batchwarden.api.candidate import Candidate
from batchwarden.api.status import ArrayPart
from batchwarden.machines.catalogue import Catalogue, find_machine

_MOST_TASKS_ON_A_VM = 20
# Less than the VM's own system uses, so a task loses nothing by leaving it out of its request.
_SPARE_FRACTION = 1 / 128


class Share(NamedTuple):
    """A task's part of its VM's memory."""

    whole_mib: int
    trimmed_mib: int
    """The most to ask for if Batch refuses an exact fit."""


def tasks_per_vm(candidate: Candidate, catalogue: Catalogue, cpu_milli: int, memory_mib: int) -> int | None:
    """None where Batch picks the machine. On a named one it may count vCPUs alone, and overcommit the rest."""
    if candidate.gpus or candidate.local_ssds or candidate.scratch_gib:
        return 1
    machine = find_machine(candidate.machine_type, catalogue) if candidate.machine_type else None
    if machine is None:
        return None
    return max(1, min(int(machine.cpus * 1000 // cpu_milli), machine.memory_mib // memory_mib, _MOST_TASKS_ON_A_VM))


def share_of(machine_type: str | None, catalogue: Catalogue, part: ArrayPart | None) -> Share | None:
    """None if the machine's size isn't known."""
    machine = find_machine(machine_type, catalogue) if machine_type else None
    if machine is None:
        return None
    tasks = min(part.tasks_per_vm or 1, part.parallelism or part.count) if part else 1
    whole_mib = machine.memory_mib // tasks
    return Share(whole_mib, int(whole_mib * (1 - _SPARE_FRACTION)))
