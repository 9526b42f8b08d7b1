"""Matches globs against many names at once.

A job may write 256 globs. Compiling one as a regular expression takes up to a millisecond, and so does trying it on
every machine type, so `fnmatch` is too slow for them.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

_RUN_WITH_A_STAR = re.compile(r"\?*\*[*?]*")


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


class Names:
    """A set of these names is an integer, in which bit N stands for name N."""

    def __init__(self, names: Sequence[str]) -> None:
        self._all = (1 << len(names)) - 1
        self._positions = range(max(map(len, names), default=0) + 1)
        # The names that have a character at a position. Each ends with the character "".
        self._having = [defaultdict[str, int](int) for _ in self._positions]
        for number, name in enumerate(names):
            bit = 1 << number
            for having, character in zip(self._having, (*name, ""), strict=False):
                having[character] |= bit
        for having in self._having:
            having["?"] = sum(those for character, those in having.items() if character)

    def matching(self, pattern: str) -> int:
        # For each position, the names whose text up to there is matched by the pattern so far.
        reached = {0: self._all}
        for character in (*_RUN_WITH_A_STAR.sub(_with_one_star, pattern), ""):
            if character != "*":
                steps = ((at + 1, names & self._having[at].get(character, 0)) for at, names in reached.items())
                reached = {at: names for at, names in steps if names}
            else:
                names = 0
                reached = {at: (names := names | reached.get(at, 0)) for at in self._positions[min(reached) :]}
            if not reached:
                return 0
        return sum(reached.values())


def _with_one_star(run: re.Match[str]) -> str:
    return "?" * run[0].count("?") + "*"


@lru_cache(maxsize=4096)
def matches(name: str, pattern: str) -> bool:
    return bool(_alone(name).matching(pattern)) if is_glob(pattern) else name == pattern


@lru_cache(maxsize=64)
def _alone(name: str) -> Names:
    return Names([name])
