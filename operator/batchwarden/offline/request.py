"""The CreateJob request of a preview, as the REST API and gcloud write it."""

import json
from typing import Any

from google.protobuf import json_format

from batchwarden.gcp.requests import create_request
from batchwarden.policy.actions import CreateJob
from batchwarden.policy.job import Job


def request_for(job: Job, create: CreateJob) -> dict[str, Any]:
    request = create_request(job, create.attempt, create.settings)
    # Protobuf's maps come out in another order each time, which would spoil a diff.
    return dict(json.loads(json_format.MessageToJson(type(request).pb(request), sort_keys=True)))
