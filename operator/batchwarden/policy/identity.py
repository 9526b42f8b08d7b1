"""Run ids, Batch job names and labels. All three are stored formats: a change would orphan jobs in flight."""

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from batchwarden.api.definition import definition_hash

INSTALLATION_LABEL = "batchwarden-installation"
RUN_LABEL = "batchwarden-run"
PLACEHOLDER_LABEL = "batchwarden-placeholder"
DEFINITION_LABEL = "batchwarden-definition"
CANDIDATE_LABEL = "batchwarden-candidate"
BUDGETS_LABEL = "batchwarden-budgets"
NAMESPACE_LABEL = "batchwarden-namespace"

INSTALLATION_ID = re.compile("[a-z0-9][a-z0-9_-]{0,62}")

# With the run id and a seven-digit attempt number, this fills Batch's 63 characters.
_MAX_PREFIX = 38


class Place(NamedTuple):
    attempt: int
    region: str


@dataclass(frozen=True)
class RunIdentity:
    installation: str
    namespace: str
    name: str
    uid: str
    run_id: str | None = None
    definition: str | None = None
    """The hash of what defines the run. Set if the run can be met again: with `runId` or `rerunOnChange`."""
    reruns_on_change: bool = False
    known_run: str | None = None
    """The stored id of a run that the spec no longer describes, and so can't be computed from it."""

    @cached_property
    def run(self) -> str:
        parts = [self.installation, self.namespace, self.name]
        parts.append(f"runId={self.run_id}" if self.run_id else f"uid={self.uid}")
        if self.reruns_on_change:
            parts.append(f"definition={self.definition}")
        return self.known_run or hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]

    def job_name(self, project: str, region: str, attempt: int) -> str:
        words = re.sub("[^a-z0-9]+", "-", self.name)
        prefix = (words if words[0].isalpha() else f"j-{words}")[:_MAX_PREFIX].rstrip("-")
        return f"projects/{project}/locations/{region}/jobs/{prefix}-{self.run}-{attempt}"

    def labels(self, attempt: int) -> dict[str, str]:
        return {
            INSTALLATION_LABEL: self.installation,
            RUN_LABEL: self.run,
            "batchwarden-attempt": str(attempt),
            # These two are for people and billing reports. No job is adopted or stopped by them.
            NAMESPACE_LABEL: self.namespace,
            "batchwarden-name": self.name.replace(".", "_")[:63],
        } | ({DEFINITION_LABEL: self.definition} if self.definition else {})

    def owns(self, labels: Mapping[str, str]) -> bool:
        return labels.get(INSTALLATION_LABEL) == self.installation and labels.get(RUN_LABEL) == self.run

    def is_same_work(self, labels: Mapping[str, str]) -> bool:
        """Whether a Batch job that this run owns has its definition. A `runId` may have been used for another."""
        return PLACEHOLDER_LABEL in labels or labels.get(DEFINITION_LABEL) == self.definition

    def place_of(self, job: str, labels: Mapping[str, str]) -> Place | None:
        """None unless the Batch job is one of this run's, by its labels and by its id."""
        name = JobName.parse(job)
        number = name.job_id.rpartition("-")[2]
        is_ours = (
            self.owns(labels) and number.isdecimal() and job == self.job_name(name.project, name.region, int(number))
        )
        return Place(int(number), name.region) if is_ours else None


def is_from(namespaces: Collection[str], labels: Mapping[str, str]) -> bool:
    """Whether a Batch job is for one of the watched namespaces. With none named, all are."""
    return not namespaces or labels.get(NAMESPACE_LABEL) in namespaces


def identity_of(installation: str, metadata: Mapping[str, Any], spec: Mapping[str, Any]) -> RunIdentity:
    run_id, reruns = spec.get("runId"), bool(spec.get("rerunOnChange"))
    definition = definition_hash(spec) if run_id or reruns else None
    return RunIdentity(
        installation, metadata["namespace"], metadata["name"], metadata["uid"], run_id, definition, reruns
    )


@dataclass(frozen=True, slots=True)
class JobName:
    project: str
    region: str
    job_id: str

    @classmethod
    def parse(cls, name: str) -> "JobName":
        _, project, _, region, _, job_id = name.split("/")
        return cls(project, region, job_id)

    @property
    def parent(self) -> str:
        return f"projects/{self.project}/locations/{self.region}"
