"""One replica at 10,000 jobs, beside a bare client. An argument sets another number."""

import sys

from benchmarks.scaling import runs
from benchmarks.scaling.life import live_with
from benchmarks.scaling.runs import Climb


def row(measure: str, result: str) -> None:
    print(f"| {measure} | {result} |", flush=True)


def profile(name: str, climb: Climb) -> None:
    cpu = ", ".join(f"{process} {1000 * seconds / climb.count:.1f}" for process, seconds in climb.cpu.items())
    row(f"{name}, {climb.count:,} jobs", f"{climb.seconds:.0f} s; {climb.events:,} Events; CPU ms a job: {cpu}")


def operator_cpu(climb: Climb) -> float:
    return climb.cpu["the operator"] / climb.count


def main(count: int) -> None:
    print("| Measure | Result |\n|---|---|")
    full = live_with(count, row, profile)
    profile("Bare client", bare := runs.bare_client(count, full.events))
    row("Applied to Running, against the bare client", f"{full.seconds / bare.seconds:.2f} times")

    profile("batchwarden", tenth := runs.batchwarden(count // 10))
    wall, cpu = full.seconds / tenth.seconds / 10, operator_cpu(full) / operator_cpu(tenth)
    row("Cost of a job at full size, against a tenth", f"{wall:.2f} times the time, {cpu:.2f} times the CPU")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
