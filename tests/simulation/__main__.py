"""Plays many seeds, or replays one with its trace."""

import argparse
import gc
import os
import random
import sys
import time
from collections import Counter
from multiprocessing import Pool

from tests.simulation.scenario import play, report


def _outcome(seed):
    promises = play(seed)
    return seed, promises.broken, promises.seen


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seed", type=int, help="replay this one")
    parser.add_argument("--seeds", type=int, default=10_000, help="how many to play")
    parser.add_argument("--first", type=int, default=random.randrange(10**9), help="the first seed; new by default")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if options.seed is not None:
        broken = play(options.seed, show=print).broken
        print(report(options.seed, broken) if broken else "Every promise held.")
        return bool(broken)
    if min(options.seeds, options.processes) < 1:
        parser.error("--seeds and --processes must be at least 1")

    repeat = f"make simulate FIRST={options.first} SEEDS={options.seeds}"
    print(f"Starting from seed {options.first}. Repeat this run with: {repeat}", flush=True)
    began, failures, seen = time.monotonic(), 0, Counter()
    gc.freeze()  # or each collection walks every imported module
    with Pool(options.processes) as pool:
        seeds = range(options.first, options.first + options.seeds)
        for done, (seed, broken, met) in enumerate(pool.imap(_outcome, seeds, chunksize=10), 1):
            failures += bool(broken)
            seen += met
            if broken:
                print(report(seed, broken), flush=True)
            if done % 500 == 0 or done == options.seeds:
                print(f"{done} seeds in {time.monotonic() - began:.0f} s; {failures} broke a promise", flush=True)
    print("Met:", ", ".join(f"{what} {count}" for what, count in seen.most_common()))
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
