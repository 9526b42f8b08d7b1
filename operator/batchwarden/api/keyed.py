"""Lists whose items are told apart by one field."""

from collections import Counter
from typing import Any

from pydantic import AfterValidator, Field
from pydantic.alias_generators import to_snake


def keyed_by(key: str) -> Any:
    """For `Annotated`. The API server then refuses a repeated key; `each_once` does the same in Python."""
    return Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]})


def each_once(key: str) -> AfterValidator:
    def check(items: list[Any]) -> list[Any]:
        for value, count in Counter(getattr(item, to_snake(key)) for item in items).items():
            if count > 1:
                raise ValueError(f"write each {key} once; {value} is repeated")
        return items

    return AfterValidator(check)
