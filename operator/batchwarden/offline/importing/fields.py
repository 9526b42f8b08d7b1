"""A Batch job definition that tracks which of its values the import has used, so that none is dropped in silence.

A value is "taken" when it is carried over to the BatchJob or its class. Every other is reported as "left".
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from google.protobuf import json_format, message_factory
from pydantic import TypeAdapter, ValidationError

from batchwarden.files.document import Document, describe
from batchwarden.files.problems import FieldPath, Unreadable, nearest
from batchwarden.offline.manifests import advice_for

_NO_COUNTERPART = "a BatchJob has no such setting"
_DURATION = "google.protobuf.Duration"
_NOT_READ = ("name", "uid", "status", "createTime", "updateTime")


@dataclass(eq=False)
class Field:
    """One that is absent, or holds protobuf's default, is false and has only absent children."""

    path: FieldPath = ()
    """As the file spells it."""
    value: Any = None
    """Reading this does not mark the field as taken."""
    children: dict[str | int, "Field"] = field(default_factory=dict)
    is_taken: bool = False
    why_left: str | None = None
    is_misspelt: bool = False

    def __bool__(self) -> bool:
        return self.value is not None or bool(self.children)

    def __getitem__(self, key: str | int) -> "Field":
        return self.children[key] if key in self.children else Field((*self.path, key))

    def __iter__(self) -> Iterator["Field"]:
        return iter(self.children.values())

    def __len__(self) -> int:
        return len(self.children)

    def items(self) -> Iterator[tuple[str, "Field"]]:
        return ((str(key), child) for key, child in self.children.items())

    def take(self, otherwise: Any = None) -> Any:
        """Marks this value alone, and not its children, so that a field which Google adds later is still reported."""
        self.is_taken = True
        return otherwise if self.value is None else self.value

    def take_if(self, *values: object) -> bool:
        """Takes a value that asks for what a BatchJob does anyway."""
        self.is_taken |= self.value in values
        return self.value in values

    def take_as(self, kind: Any, value: Any = None) -> Any:
        """The value, or one made from it, if our API takes it for that type. Otherwise None, and the field is left."""
        value = self.value if value is None else value
        if value is not None and (refusal := objection(kind, value)):
            self.leave(f"in a BatchJob, {refusal}")
            return None
        self.is_taken = True
        return value

    def leave(self, why: str) -> None:
        self.why_left = why

    def left_over(self) -> Iterator[tuple[FieldPath, str]]:
        """The largest parts of which nothing was taken."""
        if self.why_left is None and any(child._has_been_seen() for child in self):
            for child in self:
                yield from child.left_over()
        elif self.why_left or self.children or (self and not self.is_taken):
            yield self.path, self.why_left or _NO_COUNTERPART

    def _has_been_seen(self) -> bool:
        return self.is_taken or self.why_left is not None or any(child._has_been_seen() for child in self)


def objection(kind: Any, value: Any) -> str | None:
    """What our API has against a value of one of its types."""
    try:
        _adapter(kind).validate_python(value)
    except ValidationError as error:
        return advice_for(error.errors()[0])
    return None


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def read_message(document: Document, descriptor: Any, value: Any, path: FieldPath = ()) -> Field:
    """Names become camelCase, enums their names, and durations whole seconds."""
    if not isinstance(value, dict):
        raise Unreadable(document.problem(path, f"write a map, not {describe(value)}"))
    known = {name: f for f in descriptor.fields for name in (f.name, f.json_name)}
    message = Field(path)
    for key, written in value.items():
        spec, where = known.get(key), (*path, key)
        if spec is None:
            meant = nearest(key, {f.json_name for f in descriptor.fields})
            why = "Batch's v1 client knows no such field" + (f"; did you mean {meant}?" if meant else "")
            message.children[key] = Field(where, True, why_left=why, is_misspelt=meant is not None)
        elif (name := spec.json_name) in message.children:
            raise Unreadable(document.problem(where, f"{name} is given twice, in two spellings; keep one"))
        elif name in _NOT_READ and descriptor.name in ("Job", "TaskGroup"):
            message.children[name] = Field(where, written or "", is_taken=True)  # Batch fills these in
        elif written is not None and (child := _read_field(document, spec, written, where)):
            message.children[name] = child
    for group in descriptor.oneofs:
        if len(given := [f.json_name for f in group.fields if f.json_name in message.children]) > 1:
            raise Unreadable(document.problem(path, f"write only one of {' and '.join(given)}"))
    # A barrier needs no name.
    return Field(path, "") if descriptor.name == "Barrier" and not message else message


def _read_field(document: Document, spec: Any, written: Any, path: FieldPath) -> Field:
    if not spec.is_repeated:
        single = _read_single(document, spec, written, path)
        return Field(path) if single.value in (0, "") and not spec.message_type else single
    is_map = spec.message_type and spec.message_type.GetOptions().map_entry
    if not is_map and isinstance(written, dict):  # gcloud takes one item without its brackets
        return Field(path, children={0: _read_single(document, spec, written, path)})
    if not isinstance(written, dict if is_map else list):
        raise Unreadable(document.problem(path, f"write a {'map' if is_map else 'list'}, not {describe(written)}"))
    item_spec = spec.message_type.fields_by_name["value"] if is_map else spec
    pairs = written.items() if isinstance(written, dict) else enumerate(written)
    return Field(path, children={key: _read_single(document, item_spec, item, (*path, key)) for key, item in pairs})


def _read_single(document: Document, spec: Any, written: Any, path: FieldPath) -> Field:
    if spec.message_type and spec.message_type.full_name != _DURATION:
        return read_message(document, spec.message_type, written, path)
    if spec.type == spec.TYPE_STRING:
        if not isinstance(written, str):
            advice = 'it is empty; write text, or ""' if written is None else document.not_text(path)
            raise Unreadable(document.problem(path, advice))
        return Field(path, written)
    if spec.message_type and isinstance(written, dict) and written.keys() == {"seconds"}:
        written = f"{written['seconds']}s"  # as the client libraries write it
    holder = message_factory.GetMessageClass(spec.containing_type)()
    try:
        json_format.ParseDict({spec.name: [written] if spec.is_repeated else written}, holder)
        value = getattr(holder, spec.name)[0] if spec.is_repeated else getattr(holder, spec.name)
        if spec.enum_type:
            value = value and spec.enum_type.values_by_number[value].name
    except (json_format.ParseError, TypeError, KeyError) as error:
        raise Unreadable(document.problem(path, f"write {_wanted(spec)}, not {describe(written)}")) from error
    if spec.message_type:  # a duration
        value = math.ceil(value.seconds + value.nanos / 1e9) or None
    return Field(path, value)


def _wanted(spec: Any) -> str:
    if spec.enum_type:
        return f"one of {', '.join(value.name for value in spec.enum_type.values if value.number)}"
    if spec.message_type:
        return 'seconds with an s, such as "3600s"'
    return "true or false" if spec.type == spec.TYPE_BOOL else "a whole number"
