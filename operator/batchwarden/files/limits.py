"""Limits on what a file may hold, so that a small one can't use up the time, the memory or the stack."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import yaml

from batchwarden.files.problems import Problem, Unreadable

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 200_000
MAX_ALIASED_MIB = 16


def too_deep(file: str, line: int) -> Unreadable:
    return Unreadable(Problem(file, line, f"maps and lists are nested more than {MAX_DEPTH} deep, which is the limit"))


def too_many_values(file: str, line: int, limit: int) -> Unreadable:
    return Unreadable(Problem(file, line, f"there are more than {limit:,} keys and values, which is the limit"))


def check_yaml_size(file: str, events: Iterable[Any], max_values: int) -> None:
    """Goes over the parser's events, and so refuses a file before anything of it is built."""
    values = depth = 0
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif isinstance(event, yaml.NodeEvent):
            values += 1
            depth += isinstance(event, yaml.CollectionStartEvent)
        if values > max_values:
            raise too_many_values(file, event.start_mark.line + 1, max_values)
        if depth > MAX_DEPTH:
            raise too_deep(file, event.start_mark.line + 1)


@dataclass
class AliasBudget:
    """What the aliases of one file may still expand to."""

    file: str
    values: int = MAX_ALIASED_VALUES
    characters: int = MAX_ALIASED_MIB * 2**20

    def spend(self, node: yaml.Node, depth: int, line: int) -> None:
        """For an alias of `node` on `line`, inside `depth` maps and lists."""
        self.values -= 1
        if isinstance(node, yaml.ScalarNode):
            self.characters -= len(node.value)
        elif depth >= MAX_DEPTH:
            raise too_deep(self.file, line)
        elif isinstance(node, yaml.SequenceNode):
            for item in node.value:
                self.spend(item, depth + 1, line)
        else:
            for key, value in node.value.items():
                self.characters -= len(key)
                self.spend(value, depth + 1, line)
        if self.values < 0 or self.characters < 0:
            limit = f"{MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_MIB} MiB"
            message = f"aliases expand to more than {limit}, which is the limit for a file"
            raise Unreadable(Problem(self.file, line, message))
