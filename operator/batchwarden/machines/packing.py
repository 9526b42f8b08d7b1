"""How many of an array's tasks may share a VM."""

from batchwarden.api.candidate import Candidate
from batchwarden.machines.catalogue import Catalogue, find_machine

_MOST_TASKS_ON_A_VM = 20


def tasks_per_vm(candidate: Candidate, catalogue: Catalogue, cpu_milli: int, memory_mib: int) -> int | None:
    """None where Batch picks the machine. On a named one it may count vCPUs alone, and overcommit the rest."""
    if candidate.gpus or candidate.local_ssds or candidate.scratch_gib:
        return 1
    machine = find_machine(candidate.machine_type, catalogue) if candidate.machine_type else None
    if machine is None:
        return None
    return max(1, min(int(machine.cpus * 1000 // cpu_milli), machine.memory_mib // memory_mib, _MOST_TASKS_ON_A_VM))
