"""PyYAML's composer and constructor, adjusted where kubectl reads YAML differently."""

import base64
import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.constructor import BaseConstructor
from yaml.resolver import BaseResolver

from batchwarden.files.document import Document
from batchwarden.files.limits import AliasBudget, check_yaml_size, start_line
from batchwarden.files.problems import FieldPath, Problem, Severity, Unreadable, duplicate_key, shorten
from batchwarden.files.scalars import as_key, resolve

_PARSER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_STANDARD_TAG = "tag:yaml.org,2002:"
_TEXT = BaseResolver.DEFAULT_SCALAR_TAG
_UNQUOTED = "?"  # the YAML specification's name for the tag of such a scalar
_TYPES_BY_TAG = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
_UNDERSTOOD_TAGS = frozenset(("str", "timestamp", "binary", *_TYPES_BY_TAG))

_Entry = tuple[yaml.Node, yaml.Node]


def load_yaml(file: str, text: str, max_values: int) -> tuple[list[Document], Problem | None]:
    """The documents, and the first thing in them that kubectl's older parser would refuse."""
    check_yaml_size(file, yaml.parse(text, _PARSER), max_values)
    loader, documents = _Loader(file, text), []
    while loader.check_node():
        loader.flaws = []
        node: Any = loader.compose_document()
        flaws = sorted(loader.flaws, key=lambda flaw: flaw.line or 0)
        documents.append(Document(file, loader.construct_document(node), _Location(node, start_line(node)), flaws))
    return documents, loader.kubectl_objection


@dataclass(frozen=True)
class _Location:
    node: yaml.Node
    line: int

    @property
    def unquoted(self) -> str | None:
        return self.node.value if self.node.tag == _UNQUOTED else None

    @cached_property
    def children(self) -> dict[str | int, "_Location"]:
        if isinstance(self.node, yaml.MappingNode):
            return {key.value: _Location(value, start_line(key)) for key, value in self.node.value}
        if isinstance(self.node, yaml.SequenceNode):
            return {index: _Location(item, start_line(item)) for index, item in enumerate(self.node.value)}
        return {}


class _Loader(Composer, BaseConstructor, BaseResolver):
    """libyaml parses. Its own composer has no hooks, and refuses an anchor that is defined twice."""

    def __init__(self, file: str, text: str) -> None:
        Composer.__init__(self)
        BaseConstructor.__init__(self)
        BaseResolver.__init__(self)
        parser: Any = _PARSER(text)
        self.check_event, self.peek_event, self.get_event = parser.check_event, parser.peek_event, parser.get_event
        self.flaws: list[Problem] = []
        self.kubectl_objection: Problem | None = None
        self._file = file
        self._aliases = AliasBudget(file)
        # From the root to the node being composed: a list's index, a value's key, or None for a key or the root.
        self._steps: list[Any] = []

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            return self._compose_alias(self.get_event())
        self.anchors.pop(event.anchor, None)
        self._steps.append(index)
        node = super().compose_node(parent, index)
        if isinstance(node, yaml.ScalarNode):
            node.tag = event.tag or (_TEXT if event.style else _UNQUOTED)
            self._check_scalar(node, is_in_brackets=bool(parent and parent.flow_style))
        elif isinstance(node, yaml.MappingNode):
            node.value = self._flatten(node.value)
        self._steps.pop()
        return node

    def construct_scalar(self, node: Any) -> Any:
        if node.tag == _UNQUOTED:
            return resolve(node.value)
        kind = node.tag.removeprefix(_STANDARD_TAG)
        try:
            return _tagged_value(kind, node.value)
        except ValueError:
            raise self._unreadable(node, f"{shorten(node.value)!r} is not a !!{kind}; remove the tag") from None

    def _compose_alias(self, event: Any) -> yaml.Node:
        anchored = self.anchors.get(event.anchor)
        if anchored is None or anchored.end_mark is None:
            name = shorten(event.anchor)
            advice = f"define &{name} earlier in the same document, or put the value in quotes"
            raise self._unreadable(event, f"*{name} is an alias with no finished anchor; {advice}")
        self._aliases.spend(anchored, len(self._steps), start_line(event))
        node = copy.copy(anchored)
        node.start_mark = event.start_mark
        return node

    def _check_scalar(self, node: yaml.ScalarNode, *, is_in_brackets: bool) -> None:
        if is_in_brackets and not node.style and "?" in node.value and not self.kubectl_objection:
            message = f'between brackets, kubectl reads a ? only in quotes; write "{shorten(node.value)}"'
            self.kubectl_objection = Problem(self._file, start_line(node), message, self._path())
        if node.tag != _UNQUOTED and node.tag.removeprefix(_STANDARD_TAG) not in _UNDERSTOOD_TAGS:
            self._warn(node, f"YAML takes {shorten(node.tag)} for a tag, and drops it; put the whole value in quotes")

    def _flatten(self, entries: list[_Entry]) -> list[_Entry]:
        """A map's entries with its merges applied, and text for every key. The last entry for a key wins."""
        flat: dict[str, _Entry] = {}
        written: dict[str, yaml.Node] = {}
        for key, value in entries:
            if _is_merge(key):
                merged = self._merged(key, value)
                for name in filter(written.__contains__, merged):
                    message = "kubectl lets the << below replace this value, and other tools don't; put << first"
                    self._warn(written[name], message, name)
                flat.update(merged)
                continue
            name = self._key(key)
            if key.tag == _UNQUOTED and key.value != name:
                self._warn(key, f'YAML reads the key {key.value} as {name}; write "{key.value}"', name)
            if name in written:
                self.flaws.append(
                    duplicate_key(self._file, start_line(key), (*self._path(), name), start_line(written[name]))
                )
            written[name] = key
            flat[name] = yaml.ScalarNode(_TEXT, name, key.start_mark), value
        return list(flat.values())

    def _merged(self, key: yaml.Node, source: yaml.Node) -> dict[str, _Entry]:
        maps = source.value if isinstance(source, yaml.SequenceNode) else [source]
        if not all(isinstance(node, yaml.MappingNode) for node in maps):
            raise self._unreadable(key, "<< merges maps; give it an alias of one, or a list of them")
        return {name.value: (name, value) for node in reversed(maps) for name, value in node.value}

    def _key(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            advice = "if this is a template, give its output, as from `helm template`"
            raise self._unreadable(node, f"a map or a list can't be a key; {advice}")
        value = self.construct_scalar(node)
        if value is None:
            raise self._unreadable(node, "a key is empty or null; write one, in quotes")
        return as_key(value)

    def _path(self) -> FieldPath:
        steps = (step for step in self._steps if step is not None and not _is_merge(step))
        return tuple(step if isinstance(step, int) else self._key(step) for step in steps)

    def _warn(self, node: yaml.Node, message: str, *key: str) -> None:
        self.flaws.append(Problem(self._file, start_line(node), message, (*self._path(), *key), Severity.WARNING))

    def _unreadable(self, at: yaml.Node | yaml.Event, message: str) -> Unreadable:
        return Unreadable(Problem(self._file, start_line(at), message))


def _is_merge(key: object) -> bool:
    return isinstance(key, yaml.ScalarNode) and key.tag == _UNQUOTED and key.value == "<<"


def _tagged_value(kind: str, text: str) -> Any:
    if kind == "binary":
        return base64.b64decode(text.replace("\n", ""), validate=True).decode(errors="replace")
    if kind not in _TYPES_BY_TAG:
        return text
    value = resolve(text)
    if type(value) not in _TYPES_BY_TAG[kind]:
        raise ValueError(text)
    return value
