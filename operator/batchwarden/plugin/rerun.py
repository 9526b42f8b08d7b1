"""`rerun`: a copy of a BatchJob, without its owner, its tracking marks, or the fields that would hold it back."""

import re
from collections.abc import Mapping
from copy import deepcopy

from batchwarden.api import API_VERSION, GROUP, JOB_KIND, Body
from batchwarden.api.ranges import format_ranges, parse_ranges
from batchwarden.plugin.job_view import JobView
from batchwarden.plugin.suspension import LAST_APPLIED
from batchwarden.policy.cron.children import short_name
from batchwarden.policy.gitops import tool_behind

RERUN_LABEL = f"{GROUP}/rerun-of"

# Ours, and those of other tools that prune or run hooks by them.
_DOMAINS_LEFT_BEHIND = (GROUP, "helm.sh", "applyset.kubernetes.io", "config.k8s.io", "kapp.k14s.io")
_FIELDS_LEFT_BEHIND = ("cancel", "suspend", "runId", "rerunOnChange", "dependsOn")
# The API server cuts generateName to 58 characters.
_LONGEST_STEM = 51


class CannotRerun(Exception):
    pass


def family_of(job: Body) -> str:
    """What a job, its copies and their copies have in common."""
    return str(job["metadata"].get("labels", {}).get(RERUN_LABEL) or short_name(job))


def copy_of(job: Body, name: str | None, depends_on: list[Body], *, only_failed: bool) -> Body:
    original = job["metadata"]
    spec = {key: deepcopy(value) for key, value in job["spec"].items() if key not in _FIELDS_LEFT_BEHIND}
    if depends_on:
        spec["dependsOn"] = depends_on
    if only_failed and "array" in spec and (succeeded := job["status"].get("succeededIndexes")):
        wanted = parse_ranges(spec["array"].get("indexes")) or range(spec["array"]["count"])
        spec["array"]["indexes"] = format_ranges(set(wanted) - set(parse_ranges(succeeded)))
    stem = re.sub("-rerun-[a-z0-9]{5}$", "", original["name"])[:_LONGEST_STEM].rstrip(".-")
    metadata: Body = {"name": name} if name else {"generateName": f"{stem}-rerun-"}
    metadata["namespace"] = original["namespace"]
    metadata["labels"] = _own(original.get("labels", {})) | {RERUN_LABEL: family_of(job)}
    if annotations := _own(original.get("annotations", {})):
        metadata["annotations"] = annotations
    return {"apiVersion": API_VERSION, "kind": JOB_KIND, "metadata": metadata, "spec": spec}


def _own(marks: Mapping[str, str]) -> dict[str, str]:
    return {
        key: value
        for key, value in marks.items()
        if not (tool_behind(key, value) or key == LAST_APPLIED or key.partition("/")[0] in _DOMAINS_LEFT_BEHIND)
    }


def unmet_dependencies(job: Body) -> list[Body]:
    """One that was met may be long gone, and must not hold up the copy."""
    status = job["status"]
    met = {dependency["name"] for dependency in status.get("metDependencies", ())}
    wanted = [] if status.get("attempts") else job["spec"].get("dependsOn", [])
    return [dependency for dependency in wanted if dependency["name"] not in met]


def redirect(dependencies: list[Body], jobs: list[Body]) -> list[Body]:
    """A dependency that failed, or is gone, gives way to its newest copy that hasn't failed."""
    by_name = {body["metadata"]["name"]: JobView(body) for body in jobs}
    redirected = {}
    for wanted in dependencies:
        original = by_name.get(wanted["name"])
        is_meant = original and wanted.get("runId") in (None, original.body["spec"].get("runId"))
        if original is None or (is_meant and _has_failed(original)):
            if copy := newest_sound_copy(original.body if original else {"metadata": wanted}, jobs):
                wanted = {"name": copy.name}
            elif original:
                raise CannotRerun(
                    f"it depends on {original.name}, which ended as {original.reason}. "
                    "Rerun that first, and this copy will wait for its copy; or add --ignore-dependencies."
                )
        redirected[wanted["name"]] = wanted
    return list(redirected.values())


def _has_failed(job: JobView) -> bool:
    return job.is_finished and not job.has_succeeded


def newest_sound_copy(original: Body, jobs: list[Body]) -> JobView | None:
    # A copy from before the run that failed is a copy of some other run.
    began = original.get("status", {}).get("startTime", "")[:19]
    copies = [
        job
        for job in map(JobView, jobs)
        if job.name != original["metadata"]["name"]
        and job.body["metadata"].get("labels", {}).get(RERUN_LABEL) == family_of(original)
        and job.body["metadata"]["creationTimestamp"][:19] >= began
        and not _has_failed(job)
    ]
    return max(copies, key=lambda job: job.body["metadata"]["creationTimestamp"], default=None)
