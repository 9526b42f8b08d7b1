"""Which jobs of one namespace wait for which, kept so that finding cycles doesn't walk a long chain for every job."""

import sys
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence


class DependencyGraph:
    def __init__(self) -> None:
        self._waits_for: dict[str, tuple[str, ...]] = {}
        self._awaited_by: dict[str, set[str]] = {}
        self._suspects: set[str] = set()
        """Every job that is in a cycle, and some that no longer are."""

    def update(self, name: str, waits_for: Sequence[str]) -> set[str]:
        """Returns the jobs that have come to share a cycle with this one, or ceased to."""
        old, new = self._waits_for.get(name, ()), tuple(map(sys.intern, waits_for))
        if new == old:
            return set()
        before = self._in_cycles_with(name) if name in self._suspects else set()
        for other in old:
            self._awaited_by[other].discard(name)
            if not self._awaited_by[other]:
                del self._awaited_by[other]
        for other in new:
            self._awaited_by.setdefault(other, set()).add(name)
        self._waits_for[name] = new
        if not new:
            del self._waits_for[name]
        after = self._in_cycles_with(name) if before or set(new) - set(old) else set()
        self._suspects.discard(name)
        self._suspects |= after
        return before ^ after

    def cycle_through(self, start: str) -> list[str]:
        """The shortest way from a job back to itself. Empty if there is none."""
        came_from: dict[str, str] = {}
        if start not in self._suspects or start not in _walk(start, self._waits_for, came_from):
            self._suspects.discard(start)
            return []
        path = [start, came_from[start]]
        while path[-1] != start:
            path.append(came_from[path[-1]])
        return path[::-1]

    def _in_cycles_with(self, name: str) -> set[str]:
        # A cycle shows in both directions, so the shorter walk settles it. At either end of a chain, that is no step.
        both_ways = zip(_walk(name, self._waits_for, {}), _walk(name, self._awaited_by, {}), strict=False)
        if not any(name in pair for pair in both_ways):
            return set()
        return set(_walk(name, self._waits_for, {})) & set(_walk(name, self._awaited_by, {}))


def _walk(start: str, edges: Mapping[str, Collection[str]], came_from: dict[str, str]) -> Iterator[str]:
    """Each job that can be reached, nearest first. It fills in `came_from` as it goes."""
    frontier = deque([start])
    while frontier:
        origin = frontier.popleft()
        for name in edges.get(origin, ()):
            if name not in came_from:
                came_from[name] = origin
                frontier.append(name)
                yield name
