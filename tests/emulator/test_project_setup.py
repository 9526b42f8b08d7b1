"""A fault in the world's `setup` refuses Batch jobs too."""

import pytest
from google.api_core import exceptions

from batchwarden.emulator.errors import WorldError
from batchwarden.emulator.sections import parse
from batchwarden.emulator.world import World
from tests.emulator.support import PARENT, connect, job

RUNNER = "runner@demo.iam.gserviceaccount.com"


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        ({"disabledApis": ["batch.googleapis.com"]}, "Batch API has not been used in project"),
        ({"billing": False}, "requires billing"),
        ({"missingProjects": ["*"]}, "Permission denied on resource project"),
        ({"denied": [{"permissions": ["batch.jobs.create"]}]}, "'batch.jobs.create' denied"),
        ({"denied": [{"permissions": ["iam.*"]}]}, f'act as the specified service account: "{RUNNER}"'),
        ({"missingAccounts": [RUNNER]}, "act as the specified service account"),
    ],
)
def test_a_job_is_refused_until_the_fault_is_mended(emulator, setup, words):
    request = {"parent": PARENT, "job_id": "j", "job": job(allocation={"service_account": {"email": RUNNER}})}
    emulator.cloud.set_world(World.model_validate({"setup": setup}))
    with connect(emulator) as client:
        with pytest.raises(exceptions.PermissionDenied, match=words):
            client.create_job(request)
        emulator.cloud.set_world(World())
        assert client.create_job(request).name.endswith("/jobs/j")


def test_a_misspelt_api_is_refused():
    with pytest.raises(WorldError, match="did you mean batch"):
        parse(World, {"setup": {"disabledApis": ["bacth"]}}, "world.yaml")
