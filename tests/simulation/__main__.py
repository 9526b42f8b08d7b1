"""Plays many seeds, or replays one with its trace."""

import argparse
import gc
import os
import random
import sys
import time
from collections import Counter
from functools import partial
from multiprocessing import Pool

from tests.simulation.scenario import play, report


def _outcome(seed, strict):
    promises = play(seed, strict=strict)
    return seed, promises.broken, promises.seen


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seed", type=int, help="replay this one")
    parser.add_argument("--seeds", type=int, default=10_000, help="how many to play")
    parser.add_argument("--first", type=int, default=random.randrange(10**9), help="the first seed; new by default")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--strict", action="store_true", help="take every stricter reading of Google")
    options = parser.parse_args()
    strict = options.strict
    if options.seed is not None:
        broken = play(options.seed, show=print, strict=strict).broken
        print(report(options.seed, broken, strict) if broken else "Every promise held.")
        return bool(broken)
    if min(options.seeds, options.processes) < 1:
        parser.error("--seeds and --processes must be at least 1")

    repeat = f"make simulate FIRST={options.first} SEEDS={options.seeds}{' STRICT=1' if strict else ''}"
    print(f"Starting from seed {options.first}. Repeat this run with: {repeat}", flush=True)
    began, failures, seen = time.monotonic(), 0, Counter()
    gc.freeze()  # or each collection walks every imported module
    with Pool(options.processes) as pool:
        seeds = range(options.first, options.first + options.seeds)
        outcomes = pool.imap(partial(_outcome, strict=strict), seeds, chunksize=10)
        for done, (seed, broken, met) in enumerate(outcomes, 1):
            failures += bool(broken)
            seen += met
            if broken:
                print(report(seed, broken, strict), flush=True)
            if done % 500 == 0 or done == options.seeds:
                print(f"{done} seeds in {time.monotonic() - began:.0f} s; {failures} broke a promise", flush=True)
    print("Met:", ", ".join(f"{what} {count}" for what, count in seen.most_common()))
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
