"""Tells our manifests from other documents, even when their kind or apiVersion is misspelt."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from batchwarden.api import API_VERSION, GROUP
from batchwarden.api.crd import RESOURCES, Resource
from batchwarden.files.document import Document, describe
from batchwarden.files.problems import Problem, Severity, nearest

_BY_KIND = {resource.kind: resource for resource in RESOURCES}
_CONFIG_CONNECTOR = "batch.cnrm.cloud.google.com"

Found = tuple[Document, Resource] | Problem | None
"""One of our manifests, a problem, or None for a document that is skipped."""


def sort_out(document: Document) -> Iterator[Found]:
    value = document.value
    if isinstance(value, list):
        if _holds_ours(value):
            yield document.problem((), "kubectl can't read a bare list; put --- between objects, or use kind: List")
        else:
            yield None
    elif not isinstance(value, dict):
        yield document.problem((), f"a manifest is a map with apiVersion and kind, and this is {describe(value)}")
    elif str(value.get("kind")).endswith("List") and ("items" in value or value["kind"] == "List"):
        yield from _items(document)
    elif resource := _meant_resource(value):
        yield document, resource  # if either is misspelt, the schema check will say so
    else:
        yield from _signs_of_a_missed_manifest(document)
        yield None


def _items(document: Document) -> Iterator[Found]:
    value = document.value
    yield from (flaw for flaw in document.flaws if len(flaw.path) == 1)
    if not isinstance(value.get("items", ()), list | None):
        yield document.problem(("items",), "a List needs items, as a list of manifests")
        return
    for position, item in enumerate(value["items"] or ()):
        part = document.part("items", position)
        if isinstance(item, dict) and not item.keys() & {"kind", "apiVersion"}:
            implied = {"apiVersion": value.get("apiVersion"), "kind": value["kind"].removesuffix("List")}
            part = replace(part, value=implied | item)
        yield from sort_out(part)


def _meant_resource(value: dict[str, Any]) -> Resource | None:
    kind = nearest(_written(value, "kind"), _BY_KIND, cutoff=0.8)
    group = _group(value)
    # Custom resources have a dot in their group, and none of Kubernetes' own kinds is near ours.
    return _BY_KIND[kind] if kind and (_is_ours(group) or "." not in group) else None


def _holds_ours(items: object) -> bool:
    """Lists that only refer to a kind, as kustomize's do, have no metadata."""
    maps = [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
    return any("metadata" in item and _meant_resource(item) for item in maps)


def _signs_of_a_missed_manifest(document: Document) -> Iterator[Problem]:
    value, group = document.value, _group(document.value)
    # With no --- between two manifests, the second hides the first.
    yield from (flaw for flaw in document.flaws if flaw.path in (("kind",), ("apiVersion",)))
    if _is_ours(group):
        yield document.problem(("kind",), f"write one of the kinds in {API_VERSION}: {', '.join(_BY_KIND)}")
    elif _written(value, "kind") in _BY_KIND and group != _CONFIG_CONNECTOR:
        message = f"skipped as another project's {_written(value, 'kind')}; for batchwarden's, write {API_VERSION}"
        yield document.problem(("apiVersion",), message, Severity.WARNING)
    elif _holds_ours(value.get("items")):
        yield document.problem(("kind",), "write kind: List above items")


def _written(value: dict[str, Any], key: str) -> str:
    """A field's text, even if its key is misspelt."""
    found = value.get(key if key in value else nearest(key, list(value)[:20], cutoff=0.75) or "")
    return found if isinstance(found, str) else ""


def _group(value: dict[str, Any]) -> str:
    return _written(value, "apiVersion").partition("/")[0]


def _is_ours(group: str) -> bool:
    product = GROUP.partition(".")[0]
    return any(nearest(word, [product], cutoff=0.8) for word in (*group.split("."), group.rpartition(".")[0], group))
