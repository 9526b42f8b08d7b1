"""Impersonation. google-auth takes only an HTTPS endpoint for it, so these tests ask for tokens themselves."""

import pytest
from google.api_core import exceptions

from batchwarden.emulator.world import World
from tests.emulator.support import PARENT, connect, send

ACCOUNT = "submitter@demo.iam.gserviceaccount.com"
PATH = "/v1/projects/-/serviceAccounts/{}:generateAccessToken"
PROJECT = "/compute/v1/projects/demo"


@pytest.fixture
def world():
    return World.model_validate({"iam": {"deniedAccounts": ["*@other.iam.*"], "tokenLifetime": "10m"}})


def test_each_call_notes_whose_token_it_had_until_that_expires(emulator, clock):
    _, reply = send(emulator, "POST", PATH.format(ACCOUNT), {"scope": ["s"], "lifetime": "3600s"})
    assert reply["expireTime"] == "2027-01-15T08:10:00Z"
    token = f"Bearer {reply['accessToken']}"
    with connect(emulator) as client:
        client.list_jobs(parent=PARENT)
        client.list_jobs(parent=PARENT, metadata=[("authorization", token)])
        assert send(emulator, "GET", PROJECT, Authorization=token)[0] == 200
        assert [call.account for call in emulator.calls] == [None, ACCOUNT]
        assert [call.account for call in emulator.api_calls] == [None, ACCOUNT]
        clock.now += 600
        assert send(emulator, "GET", PROJECT, Authorization=token)[0] == 401
        with pytest.raises(exceptions.Unauthenticated):
            client.list_jobs(parent=PARENT, metadata=[("authorization", token)])


def test_the_world_can_deny_an_account(emulator):
    status, reply = send(emulator, "POST", PATH.format("admin@other.iam.gserviceaccount.com"), {"scope": ["s"]})
    assert (status, reply["error"]["status"]) == (403, "PERMISSION_DENIED")


@pytest.mark.parametrize(
    ("account", "body", "words"),
    [
        ("nobody", {"scope": ["s"]}, "email"),
        (ACCOUNT, {}, "Scope"),
        (ACCOUNT, {"scope": ["s"], "lifetime": "2h"}, "600s"),
    ],
)
def test_a_bad_request_is_refused(emulator, account, body, words):
    status, reply = send(emulator, "POST", PATH.format(account), body)
    assert (status, words in reply["error"]["message"]) == (400, True)
