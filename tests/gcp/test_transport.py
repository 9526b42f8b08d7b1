"""Tokens, proxies and Retry-After, for each way of calling Google, with the real clients over TLS."""

import asyncio
import os
import time
from contextlib import closing
from email.utils import formatdate
from functools import partial

import pytest
from google.auth.exceptions import DefaultCredentialsError, RefreshError, TransportError
from google.protobuf.any_pb2 import Any
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from batchwarden.controller import utc_now
from batchwarden.emulator.server import Emulator
from batchwarden.gcp.apis import Apis, emulated_apis
from batchwarden.gcp.batch import BatchGateway
from batchwarden.gcp.connection import Endpoints, connect_to_google, endpoints_in
from batchwarden.gcp.http import RestError, retry_after
from batchwarden.gcp.log_reader import LogReader
from batchwarden.gcp.rest import HttpRestApi
from batchwarden.gcp.tokens import Tokens
from batchwarden.gcp.user_session import UserSession
from batchwarden.sandbox.certificates import write_certificates
from batchwarden.task_logs import Query, Source
from tests.e2e.harness import eventually
from tests.gcp.loopback import BatchServer, ConnectProxy, RestServer, token_reply, too_many_requests

ACCOUNT = "submitter@acme-ml.iam.gserviceaccount.com"
PARENT = "projects/acme-ml/locations/us-central1"
IAM = ":generateAccessToken"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return write_certificates(tmp_path_factory.mktemp("tls"))


@pytest.fixture(autouse=True)
def _environment(monkeypatch, certificates):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificates.certificate))


@pytest.fixture
def google(certificates):
    with RestServer(certificates) as server:
        yield server


@pytest.fixture
def batch(certificates):
    with BatchServer().serving(certificates) as server:
        yield server


@pytest.fixture
def proxy(monkeypatch):
    # Loopback is exempt from proxies, and it is all that a test may call.
    monkeypatch.setattr("batchwarden.proxies._is_loopback", lambda _: False)
    with ConnectProxy() as server:
        yield server


@pytest.fixture
async def rest(google):
    api = HttpRestApi(google.apis)
    yield api
    await api.close()


@pytest.fixture
async def gateway(batch, rest, certificates):
    connect = partial(connect_to_google, batch.address, certificates.certificate.read_bytes())
    gateway = BatchGateway(connect, utc_now, endpoints=Endpoints(connect, rest, "loopback", rest.tokens))
    yield gateway
    await gateway.close()


def read_logs(google):
    """Returns the seconds that the reader would have slept, each time."""
    sleeps = []
    with closing(UserSession(google.apis)) as session:
        reader = LogReader(session, warn=lambda _: None, sleep=sleeps.append)
        assert list(reader.pages(Query([Source(1, "p", "u", utc_now(), None, None, None)]))) == [[]]
    return [seconds for seconds in sleeps if seconds]


async def test_each_call_has_its_accounts_token_which_is_fetched_once(google, batch, rest, gateway):
    await asyncio.gather(*(gateway.list_unfinished(PARENT, "test", ACCOUNT) for _ in range(5)))
    await gateway.list_unfinished(PARENT, "test")
    for account in (ACCOUNT, None):
        await rest.get("compute", "p", "/read", {}, account)
    assert [call.authorization for call in batch.calls] == ["Bearer borrowed"] * 5 + ["Bearer own"]
    assert [call.authorization for call in google.calls_to("/read")] == ["Bearer borrowed", "Bearer own"]
    assert [call.authorization for call in google.calls_to(f"/{ACCOUNT}{IAM}")] == ["Bearer own"]


@pytest.mark.parametrize(
    ("seconds", "step", "used"),
    [(3000, 0, "first"), (10, -3600, "second"), (3500, 0, "second")],
    ids=["in time", "the clock goes back", "its hour is up"],
)
async def test_a_token_is_not_kept_on_the_word_of_a_wrong_clock(google, seconds, step, used):
    """To a clock that is an hour behind, a token seems to last for two."""
    google.replies[IAM] = [token_reply("first", 7200), token_reply("second", 7200)]
    clocks = {"time of day": 0, "monotonic": 0}
    tokens = Tokens(google.apis, lambda: clocks["time of day"], lambda: clocks["monotonic"])
    await tokens.headers(ACCOUNT)
    clocks |= {"time of day": seconds + step, "monotonic": seconds}
    assert await tokens.headers(ACCOUNT) == {"authorization": f"Bearer {used}"}


async def test_a_token_is_renewed_by_the_expiry_that_google_gave_it(google, rest):
    google.replies[IAM] = [token_reply("brief", 60), token_reply("lasting", 3600)]
    used = [(await rest.tokens.headers(ACCOUNT))["authorization"] for _ in range(3)]
    assert used == ["Bearer brief", "Bearer lasting", "Bearer lasting"]


@pytest.mark.parametrize(
    ("reply", "error", "words"),
    [
        ((403, {}, "no"), RefreshError, f'TokenCreator on it: https://.*/v1/.*{IAM} answered 403: "no"'),
        ((404, {}, "no"), RefreshError, f"to act as {ACCOUNT}, the operator needs"),
        ((503, {}, "later"), TransportError, f"no token for {ACCOUNT}: .* answered 503"),
        ((200, {}, {}), TransportError, f"no token for {ACCOUNT}"),
        ((200, {}, []), TransportError, f"no token for {ACCOUNT}"),
    ],
)
async def test_a_failed_impersonation_is_explained_and_not_repeated_at_once(google, rest, reply, error, words):
    google.replies[IAM] = [reply]
    for outcome in await asyncio.gather(*(rest.tokens.headers(ACCOUNT) for _ in range(3)), return_exceptions=True):
        with pytest.raises(error, match=words):
            raise outcome
    assert len(google.calls_to(IAM)) == 1


async def test_credentials_that_were_missing_are_looked_for_again(google, monkeypatch):
    monkeypatch.setattr("batchwarden.gcp.tokens._SECONDS_BETWEEN_TRIES", 0)
    troubles = [DefaultCredentialsError("Your default credentials were not found.")]

    def find():
        if troubles:
            raise troubles.pop()
        return google.apis.find_credentials()

    tokens = Tokens(Apis(google.apis.origin_template, find))
    with pytest.raises(RefreshError, match=r"^Your default credentials were not found\.$"):
        await tokens.headers(None)
    assert await tokens.headers(None) == {"authorization": "Bearer own"}


@pytest.mark.parametrize("account", [None, ACCOUNT])
async def test_credentials_that_google_refuses_are_read_again(google, monkeypatch, account):
    monkeypatch.setattr("batchwarden.gcp.tokens._SECONDS_BETWEEN_TRIES", 0)
    google.replies["/revoked"] = [(400, {}, {"error": "invalid_grant"})] * 2
    good = google.apis.find_credentials()
    in_the_file = [good.with_token_uri(f"https://{google.address}/revoked")]
    tokens = Tokens(Apis(google.apis.origin_template, lambda: in_the_file[-1]))
    with pytest.raises((RefreshError, TransportError), match="invalid_grant"):
        await tokens.headers(account)
    in_the_file.append(good)
    assert await tokens.headers(account) == {"authorization": "Bearer borrowed" if account else "Bearer own"}


async def test_a_key_file_that_cannot_be_read_is_named(google, tmp_path):
    apis = Apis(google.apis.origin_template, (tmp_path / "key.json").read_text)
    with pytest.raises(RefreshError, match=r"key\.json"):
        await Tokens(apis).headers(None)
    with pytest.raises(RestError, match=r"no usable Google credentials: .*key\.json"):
        UserSession(apis).call("logging", "/read")


async def test_a_netrc_file_replaces_no_token(google, rest, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password hunter2")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    await rest.get("compute", "p", "/read", {}, ACCOUNT)
    await asyncio.to_thread(read_logs, google)
    assert [call.authorization for call in google.calls] == [None, "Bearer own", "Bearer borrowed", None, "Bearer own"]


async def test_accounts_whose_tokens_hang_hold_up_neither_the_loop_nor_other_accounts():
    with Emulator() as emulator:
        tokens, gate = Tokens(emulated_apis(emulator.api_address)), emulator.pause_api("*/hung-*")
        # More than the 32 threads that asyncio shares out at most.
        hung = [asyncio.create_task(tokens.headers(f"hung-{number}@a.com")) for number in range(33)]
        try:
            await asyncio.to_thread(eventually, lambda: gate.hits == len(hung))
            assert ACCOUNT in (await tokens.headers(ACCOUNT))["authorization"]
            assert not any(task.done() for task in hung)
        finally:
            gate.release()
            await asyncio.gather(*hung)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("86400", 60), ("9" * 5000, 0), ("-1", 0), ("soon", 0), (None, 0), (formatdate(0, usegmt=True), 0)],
    ids=lambda value: str(value)[:8],
)
def test_retry_after_is_bounded(header, seconds):
    assert retry_after(header) == seconds


def test_retry_after_may_be_a_date():
    assert retry_after(formatdate(time.time() + 3600, usegmt=True)) == 60


async def test_a_rest_call_waits_as_told_and_tries_once_more(google, rest):
    google.replies["/read"] = [too_many_requests("1"), too_many_requests("60")]
    with pytest.raises(RestError, match="answered 429"):
        await rest.get("compute", "p", "/read", {})
    first, second = google.calls_to("/read")
    assert second.time - first.time >= 1

    held = asyncio.create_task(rest.get("compute", "p", "/held", {}))
    assert await rest.get("compute", "another", "/free", {}) == {}
    assert (held.done(), google.calls_to("/held")) == (False, [])
    held.cancel()


@pytest.mark.parametrize(("ending", "account"), [(IAM, ACCOUNT), ("/token", ACCOUNT), ("/token", None)])
async def test_no_token_is_asked_for_until_the_time_given(google, rest, monkeypatch, ending, account):
    monkeypatch.setattr("batchwarden.gcp.tokens._SECONDS_BETWEEN_TRIES", 0)
    google.replies[ending] = [too_many_requests("0"), too_many_requests("60")]
    for _ in range(4):
        with pytest.raises((TransportError, RefreshError), match="answered 429"):
            await rest.tokens.headers(account)
    assert len(google.calls_to(ending)) == 2


def retry_info(seconds):
    detail = Any()
    detail.Pack(RetryInfo(retry_delay={"seconds": seconds}))
    return "grpc-status-details-bin", Status(code=8, message="Slow down.", details=[detail]).SerializeToString()


@pytest.mark.parametrize("metadata", [retry_info(1), ("retry-after", "1")], ids=["RetryInfo", "header"])
async def test_batch_is_left_alone_for_as_long_as_it_asks(batch, gateway, monkeypatch, metadata):
    monkeypatch.setattr("batchwarden.pacing.random.uniform", lambda *_: 0)
    batch.refusals = [[metadata]]
    assert (await gateway.list_unfinished(PARENT, "test")).code == "RESOURCE_EXHAUSTED"
    assert await gateway.list_unfinished(PARENT, "test") == []
    assert batch.calls[1].time - batch.calls[0].time >= 1


@pytest.mark.parametrize("ending", ["entries:list", "/token"])
def test_reading_logs_waits_as_told(google, ending):
    google.replies[ending] = [too_many_requests("40"), too_many_requests("86400")]
    first, second = read_logs(google)
    assert 40 <= first <= 50
    assert 60 <= second <= 75


@pytest.mark.parametrize(
    ("environment", "is_proxied"),
    [
        ({"HTTPS_PROXY": "http://{}"}, True),
        ({"https_proxy": "{}"}, True),
        ({"HTTPS_PROXY": "http://{}", "NO_PROXY": "10.0.0.0/8,.svc"}, True),
        ({"HTTPS_PROXY": "http://{}", "NO_PROXY": ".svc, 127.0.0.0/8"}, False),
        ({"https_proxy": "http://{}", "NO_PROXY": "127.0.0.1"}, False),
        ({"HTTPS_PROXY": "http://{}", "no_proxy": "127.0.0.0/24"}, False),
        ({"https_proxy": "http://{}", "NO_PROXY": "*"}, False),
        ({"http_proxy": "http://{}", "ALL_PROXY": "socks5://{}"}, False),
        ({"ALL_PROXY": "http://{}"}, True),
        ({"https_proxy": "http://{}", "HTTPS_PROXY": "http://127.0.0.1:1"}, True),
    ],
    ids=str,
)
async def test_every_call_follows_the_proxy_variables(
    google, batch, proxy, rest, gateway, monkeypatch, environment, is_proxied
):
    for name, value in environment.items():
        monkeypatch.setenv(name, value.format(proxy.address))
    assert await gateway.list_unfinished(PARENT, "test", ACCOUNT) == []
    assert await rest.get("compute", "p", "/read", {}) == {}
    await asyncio.to_thread(read_logs, google)
    # The REST server takes one request on each connection.
    connections = [batch.address, *(google.address for _ in google.calls)]
    assert sorted(address for address, _ in proxy.tunnels) == (sorted(connections) if is_proxied else [])


@pytest.mark.parametrize(
    ("password", "sent"), [("hunter%402", "bWU6aHVudGVyQDI="), ("hunter/#?[", "bWU6aHVudGVyLyM/Ww==")]
)
async def test_the_proxys_password_goes_to_the_proxy_and_into_no_message(
    batch, proxy, rest, gateway, monkeypatch, password, sent
):
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:{password}@{proxy.address}")
    await rest.tokens.headers(None)
    proxy.refuses = True
    with pytest.raises(RestError, match="ProxyError") as refusal:
        await rest.get("compute", "p", "/read", {})
    failures = [await gateway.list_unfinished(PARENT, "test", account) for account in (None, ACCOUNT)]
    assert "hunter" not in " ".join([str(refusal.value), *(failure.message for failure in failures)])
    assert batch.address in dict(proxy.tunnels)
    assert {credentials for _, credentials in proxy.tunnels} == {f"Basic {sent}"}


async def test_an_emulator_is_never_reached_through_a_proxy(proxy, monkeypatch):
    for name in ("HTTPS_PROXY", "https_proxy", "http_proxy"):
        monkeypatch.setenv(name, f"http://{proxy.address}")
    proxy.refuses = True
    with Emulator() as emulator:
        found = endpoints_in(
            {"BATCH_EMULATOR_HOST": emulator.address, "GOOGLE_API_EMULATOR_HOST": emulator.api_address}
        )
        gateway = BatchGateway(found.connect_to_batch, utc_now, endpoints=found)
        assert await gateway.list_unfinished(PARENT, "test", ACCOUNT) == []
        assert "quotas" in await found.rest.get("compute", "acme-ml", "/compute/v1/projects/acme-ml", {}, ACCOUNT)
        await gateway.close()
        await found.rest.close()
        assert [call.account for call in emulator.calls] == [ACCOUNT]
