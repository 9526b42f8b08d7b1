"""The CreateJob request of a preview, as the REST API and gcloud write it."""

from typing import Any

from google.protobuf import json_format

from batchwarden.gcp.requests import create_request
from batchwarden.policy.actions import CreateJob
from batchwarden.policy.job import Job


def request_for(job: Job, create: CreateJob) -> dict[str, Any]:
    request = create_request(job.identity, job.spec, create.attempt, create.settings)
    # Protobuf's maps come out in another order each time, which would spoil a diff.
    return dict(_sorted(json_format.MessageToDict(type(request).pb(request))))


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value
