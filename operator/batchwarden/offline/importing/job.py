"""The Batch job being imported, and what there is to say about it."""

from dataclasses import dataclass, field
from typing import Any

from batchwarden.files.problems import FieldPath
from batchwarden.offline.importing.fields import Field
from batchwarden.policy.labels import RUN_LABEL

Json = dict[str, Any]


@dataclass
class SourceJob:
    root: Field
    notes: list[tuple[FieldPath, str]] = field(default_factory=list)
    """Where the BatchJob behaves otherwise."""

    @property
    def group(self) -> Field:
        return self.root["taskGroups"][0]

    @property
    def task(self) -> Field:
        return self.group["taskSpec"]

    @property
    def allocation(self) -> Field:
        return self.root["allocationPolicy"]

    @property
    def instance(self) -> Field:
        return self.allocation["instances"][0]

    @property
    def policy(self) -> Field:
        return self.instance["policy"]

    @property
    def is_ours(self) -> bool:
        """Whether the operator or `render` wrote it, and so would write the same again."""
        return bool(self.root["labels"][RUN_LABEL])

    def note(self, about: Field, message: str) -> None:
        self.notes.append((about.path, message))


def given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}
