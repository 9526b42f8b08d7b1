"""What the API server demands of any object's metadata, once it has the right shape."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from batchwarden.files.problems import FieldPath

Fault = tuple[FieldPath, str]

MAX_ANNOTATION_BYTES = 256 * 2**10

_WORD = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_VALUE = re.compile("([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[-+]\d\d:\d\d)", re.ASCII)

_ENDS = "that start and end with a letter or digit"
_NAME_HELP = f"write up to 253 lowercase letters, digits, - and . {_ENDS}, such as align-7"
NAMESPACE_HELP = f"write up to 63 lowercase letters, digits and - {_ENDS}"
_VALUE_HELP = f"write up to 63 letters, digits, -, _ and . {_ENDS}"
_KEY_HELP = f"write a key of up to 63 letters, digits, -, _ and . {_ENDS}, after a prefix such as acme.com/ if you like"


def is_name(text: str) -> bool:
    return len(text) <= 253 and re.fullmatch(rf"{_WORD}(\.{_WORD})*", text) is not None


def is_namespace(text: str) -> bool:
    return len(text) <= 63 and re.fullmatch(_WORD, text) is not None


def metadata_faults(metadata: Mapping[str, Any], *, is_namespaced: bool) -> Iterator[Fault]:
    name, prefix, namespace = (metadata.get(key) for key in ("name", "generateName", "namespace"))
    if not name and not prefix:
        yield ("name",), "it is required"
    if name and not is_name(name):
        yield ("name",), _NAME_HELP
    if prefix and not _is_name_prefix(prefix, is_used=not name):
        yield ("generateName",), _NAME_HELP
    if is_namespaced and namespace and not is_namespace(namespace):
        yield ("namespace",), NAMESPACE_HELP
    yield from label_and_annotation_faults(metadata)
    for key in ("creationTimestamp", "deletionTimestamp"):
        if key in metadata and not _is_time(metadata[key]):
            yield (key,), "write a time such as 2026-01-31T09:00:00Z, or remove it"
    finalizers = metadata.get("finalizers", [])
    yield from ((("finalizers", i), _KEY_HELP) for i, finalizer in enumerate(finalizers) if not _is_key(finalizer))
    if {"orphan", "foregroundDeletion"} <= set(finalizers):
        yield ("finalizers",), "write orphan or foregroundDeletion, not both"
    yield from _owner_faults(metadata.get("ownerReferences", []))


def _is_name_prefix(prefix: str, *, is_used: bool) -> bool:
    # The API server allows a last dash by replacing it, and the character before it, with a letter.
    return is_name(re.sub("(?s).-$", "a", prefix)) and (not is_used or is_name(generated_name(prefix)))


def generated_name(prefix: str) -> str:
    return f"{prefix[:58]}xxxxx"


def label_and_annotation_faults(metadata: Mapping[str, Any]) -> Iterator[Fault]:
    labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
    for key, value in labels.items():
        if not _is_key(key):
            yield ("labels", key), _KEY_HELP
        if not _LABEL_VALUE.fullmatch(value):
            yield ("labels", key), _VALUE_HELP
    yield from ((("annotations", key), _KEY_HELP) for key in annotations if not _is_key(key.lower()))
    if sum(len((key + value).encode()) for key, value in annotations.items()) > MAX_ANNOTATION_BYTES:
        yield ("annotations",), "together they may take 256 KiB; shorten them"


def _is_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return bool(name and _LABEL_VALUE.fullmatch(name)) and (not slash or is_name(prefix))


def _is_time(text: str) -> bool:
    try:
        return bool(_TIME.fullmatch(text) and datetime.fromisoformat(text))
    except ValueError:
        return False


def _owner_faults(owners: list[dict[str, Any]]) -> Iterator[Fault]:
    for i, owner in enumerate(owners):
        yield from (
            (("ownerReferences", i, key), "it is required") for key in ("kind", "name", "uid") if not owner[key]
        )
        if not re.fullmatch("([^/]*/)?[^/]+", owner["apiVersion"]):
            yield ("ownerReferences", i, "apiVersion"), "write the owner's apiVersion, such as v1 or apps/v1"
    if len({repr(sorted(owner.items())) for owner in owners if owner.get("controller")}) > 1:
        yield ("ownerReferences",), "only one may have controller: true"
