import random
from itertools import pairwise

import pytest

from batchwarden.controller.dependency_graph import DependencyGraph


def shortest_cycle(edges, start):
    reached = {start}
    for length in range(1, len(edges) + 1):
        reached = {other for name in reached for other in edges.get(name, ())}
        if start in reached:
            return length
    return 0


@pytest.mark.parametrize("seed", range(10))
def test_after_any_edits_each_job_has_its_shortest_cycle_and_is_woken_when_it_joins_or_leaves_one(seed):
    rng, graph, edges, names, in_cycles = random.Random(seed), DependencyGraph(), {}, "abcdefgh", set()
    for _ in range(100):
        edited = rng.choice(names)
        edges[edited] = rng.sample(names, rng.choice([0, 1, 1, 2]))
        woken = graph.update(edited, edges[edited])
        before, in_cycles = in_cycles, {name for name in names if shortest_cycle(edges, name)}
        assert before ^ in_cycles <= woken
        for name in rng.sample(names, 3):
            steps = list(pairwise(graph.cycle_through(name)))
            assert len(steps) == shortest_cycle(edges, name)
            assert all(other in edges[origin] for origin, other in steps)


class CountingDict(dict):
    reads = 0

    def get(self, *args):
        self.reads += 1
        return super().get(*args)


@pytest.mark.parametrize("order", [list, reversed, lambda numbers: random.Random(0).sample(numbers, len(numbers))])
def test_a_job_of_a_long_chain_costs_a_few_steps_in_whatever_order_they_come(order):
    graph, length = DependencyGraph(), 1500
    graph._waits_for = edges = CountingDict()
    for number in order(range(length)):
        graph.update(str(number), [str(number - 1)])
    assert not any(graph.cycle_through(str(number)) for number in range(length))
    assert length <= edges.reads <= 10 * length
