"""Turns the CRD schemas into plain JSON Schemas, for editors and kubeconform."""

import json
import re
from pathlib import Path

from batchwarden.api import VERSION
from batchwarden.api.base import VALIDATIONS
from batchwarden.api.crd import RESOURCES, Schema
from batchwarden.api.manifest_schema import manifest_schema

# A rule that can hold only if the value matches a pattern.
_NEEDS_A_PATTERN = re.compile(r"self\.matches\(r'([^']*)'\)")


def editor_schemas() -> dict[Path, str]:
    files = {}
    for resource in RESOURCES:
        schema = manifest_schema(resource)
        if resource.status:
            schema["properties"]["status"] = {"type": "object", "description": "Written by the operator."}
        header = {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "$comment": "Generated from the models in batchwarden.api by `make generate`. Do not edit.",
            "title": resource.kind,
        }
        path = Path("schemas", f"{resource.kind.lower()}_{VERSION}.json")
        files[path] = json.dumps(header | _plain(schema), indent=2) + "\n"
    return files


def _plain(node: Schema) -> Schema:
    plain = {key: value for key, value in node.items() if not key.startswith("x-kubernetes-")}
    if node.get("x-kubernetes-int-or-string"):
        # A duration or size. Its pattern's first branch is the syntax; the others pass mistakes on to its first rule.
        syntax, _, _ = node["pattern"].partition("$|")
        plain |= {"type": "string", "pattern": f"{syntax}$", "patternErrorMessage": node[VALIDATIONS][0]["message"]}
    if node.get("exclusiveMinimum") is True:
        plain["exclusiveMinimum"] = plain.pop("minimum")
    if node.get("format") == "date-time":
        plain["type"] = ["string", "null"]  # generators write `creationTimestamp: null`
    for rule in node.get(VALIDATIONS, ()):
        if match := _NEEDS_A_PATTERN.fullmatch(rule["rule"]):
            plain |= {"pattern": match[1], "patternErrorMessage": rule["message"]}
    if "properties" in node:
        plain["properties"] = {name: _plain(child) for name, child in node["properties"].items()}
        plain["additionalProperties"] = False
    return plain | {key: _plain(node[key]) for key in ("items", "additionalProperties") if key in node}
