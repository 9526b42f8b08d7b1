"""Checks a value's shape against a CRD's schema, as the API server does before it runs any rule."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from batchwarden.api.crd import Schema
from batchwarden.files.document import Document, describe
from batchwarden.files.problems import FieldPath, Problem, Severity, field_name, nearest
from batchwarden.files.scalars import resolve

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "object": ((dict,), "a map"),
    "array": ((list,), "a list"),
    "string": ((str,), "text"),
    "boolean": ((bool,), "true or false"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
}
_EMPTY = "it has no value, which server-side apply (as by Flux) refuses; write one, or remove the line"


@dataclass
class StructureCheck:
    document: Document
    schema: Schema
    problems: list[Problem] = field(default_factory=list)
    explained: set[FieldPath] = field(default_factory=set)
    """Fields that already have a problem, for which the model's errors are left out."""

    def run(self) -> Any:
        """The document's value without the nulls that the API server drops."""
        return self._check(self.document.value, self.schema, ())

    def _check(self, value: Any, schema: Schema, path: FieldPath) -> Any:
        kind = schema.get("type")
        if kind and type(value) not in _TYPES[kind][0]:
            self._refuse(path, self._wrong_type(value, schema, path))
        elif "enum" in schema and value not in schema["enum"]:
            meant = nearest(str(value), map(str, schema["enum"]))
            self._refuse(path, f"did you mean {meant}?" if meant else _write_one_of(schema))
        elif kind == "array":
            items = [self._check(item, schema["items"], (*path, i)) for i, item in enumerate(value)]
            self._check_keys(items, schema.get("x-kubernetes-list-map-keys", ()), path)
            return items
        elif "properties" in schema or "additionalProperties" in schema:
            return self._check_map(value, schema, path)
        return value

    def _check_map(self, value: dict[str, Any], schema: Schema, path: FieldPath) -> dict[str, Any]:
        kept = {}
        for name, child in value.items():
            child_schema = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
            if child_schema is None:
                self._report((*path, name), f"unknown field; {self._advise(name, value, schema, path)}")
                kept[name] = child  # the model then fails early, and skips rules that a typo would trip
            elif child is not None:
                kept[name] = self._check(child, child_schema, (*path, name))
            elif path[:1] == ("spec",) and name not in schema.get("required", ()):
                self.problems.append(self.document.problem((*path, name), _EMPTY, Severity.WARNING))
        for name in schema.get("required", ()):
            if name not in kept and (*path, name) not in self.explained:
                about = schema["properties"][name].get("description", "")
                self._refuse((*path, name), f"it is required. {about}".rstrip(". "))
        return kept

    def _advise(self, name: str, siblings: dict[str, Any], schema: Schema, path: FieldPath) -> str:
        unused = [other for other in schema["properties"] if other not in siblings]
        elsewhere = [other for other in _fields(self.schema, ()) if other[-1] == name and other[0] != "status"]
        if meant := nearest(name, unused, cutoff=0.85 if elsewhere else 0.7):
            self.explained.add((*path, meant))
            return f"did you mean {meant}?"
        if elsewhere:
            here = {part for part in path if isinstance(part, str)}
            closest = min(elsewhere, key=lambda other: len(here ^ set(other[:-1])))
            return f"did you mean {field_name(closest).replace('[0]', '[]')}? Check its indentation"
        return f"the fields here are {', '.join(schema['properties'])}"

    def _check_keys(self, items: list[Any], keys: list[str], path: FieldPath) -> None:
        first: dict[str, int] = {}
        for i, item in enumerate(items if keys else ()):
            if isinstance(item, dict) and all(key in item for key in keys):
                earlier = first.setdefault(repr([item[key] for key in keys]), i)
                if earlier != i:
                    line = self.document.part(*path, earlier).line
                    self._refuse((*path, i, keys[0]), f"duplicate {keys[0]}, first on line {line}; keep one")
                    self.explained.add(path)

    def _wrong_type(self, value: Any, schema: Schema, path: FieldPath) -> str:
        types, wanted = _TYPES[schema["type"]]
        if "enum" in schema:
            return _write_one_of(schema)
        if value is None:
            return f"it is empty; write {wanted}, or remove it"
        if str in types:
            return self.document.not_text(path)
        if isinstance(value, str) and type(resolve(value)) in types:
            return f"write {value} without quotes"
        items = list(schema.get("items", {}).get("properties", ()))[:2]
        example = f", as in [{{{', '.join(f'{name}: ...' for name in items)}}}]" if items else ""
        return f"write {wanted}{example}, not {describe(value)}"

    def _refuse(self, path: FieldPath, message: str) -> None:
        # In a manifest's status the API server refuses unknown fields, but never looks at the values.
        if path[:1] != ("status",):
            self._report(path, message)

    def _report(self, path: FieldPath, message: str) -> None:
        self.problems.append(self.document.problem(path, message))
        self.explained.add(path)


def _write_one_of(schema: Schema) -> str:
    *others, last = map(str, schema["enum"])
    return f"write {', '.join(others)} or {last}" if others else f"write {last}"


def _fields(schema: Schema, path: FieldPath) -> Iterator[FieldPath]:
    if "items" in schema:
        yield from _fields(schema["items"], (*path, 0))
    for name, child in schema.get("properties", {}).items():
        yield (*path, name)
        yield from _fields(child, (*path, name))
