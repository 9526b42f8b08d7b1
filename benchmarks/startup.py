"""How long `batchwarden --help` takes. The target is under 0.4 s."""

import resource
import statistics
import subprocess
import sys
import time

ROUNDS = 20
CASES = {"`batchwarden --help`": ["-m", "batchwarden", "--help"], "Python alone": ["-c", "pass"]}


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(arguments: list[str]) -> tuple[float, float]:
    """CPU seconds, which other work on the machine changes little, and seconds by the clock."""
    cpu, wall = cpu_seconds_of_children(), time.perf_counter()
    subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)
    return cpu_seconds_of_children() - cpu, time.perf_counter() - wall


def main() -> None:
    print(f"| Median of {ROUNDS} | CPU | Elapsed |\n|---|---|---|")
    for name, arguments in CASES.items():
        cpu, wall = zip(*(measure(arguments) for _ in range(ROUNDS)), strict=True)
        print(f"| {name} | {statistics.median(cpu):.2f} s | {statistics.median(wall):.2f} s |")


if __name__ == "__main__":
    main()
