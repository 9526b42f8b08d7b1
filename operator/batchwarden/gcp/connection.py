"""Where Google is: the real cloud by default, or emulators over plain channels."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial

import grpc
from google.cloud.batch_v1 import BatchServiceAsyncClient

from batchwarden.gcp.apis import EndpointError, emulated_apis, emulator_address, google_apis
from batchwarden.gcp.pages import MAX_REPLY_BYTES, Transport
from batchwarden.gcp.rest import HttpRestApi, NoRestApi, RestApi
from batchwarden.gcp.tokens import Tokens
from batchwarden.proxies import proxy_for

Connector = Callable[[], Awaitable[BatchServiceAsyncClient]]

_BATCH_ADDRESS = "batch.googleapis.com:443"
_REPLY_LIMIT = ("grpc.max_receive_message_length", MAX_REPLY_BYTES)
_NO_PROXY = ("grpc.enable_http_proxy", 0)


@dataclass(frozen=True)
class Endpoints:
    connect_to_batch: Connector
    rest: RestApi
    description: str
    tokens: Tokens | None = None
    """None where there is nowhere to get one, and Batch asks for none."""


def endpoints_in(environment: Mapping[str, str]) -> Endpoints:
    batch = emulator_address(environment, "BATCH_EMULATOR_HOST", example_port=8085)
    others = emulator_address(environment, "GOOGLE_API_EMULATOR_HOST", example_port=8086)
    if batch:
        connect, description = partial(connect_to_emulator, batch), f"the Batch emulator at {batch}"
        if not others:
            return Endpoints(connect, NoRestApi(), description)
        rest = HttpRestApi(emulated_apis(others))
        return Endpoints(connect, rest, description, rest.tokens)
    if others:
        raise EndpointError(
            "GOOGLE_API_EMULATOR_HOST rules out calls to Google Cloud, so Batch needs an emulator too. "
            "Set BATCH_EMULATOR_HOST=host:port, or unset both."
        )
    rest = HttpRestApi(google_apis())
    return Endpoints(connect_to_google, rest, "Google Cloud Batch, with application default credentials", rest.tokens)


async def connect_to_google(
    address: str = _BATCH_ADDRESS, root_certificates: bytes | None = None
) -> BatchServiceAsyncClient:
    """The channel has no credentials, because it serves several accounts. Each call brings its token."""
    # Left to itself, gRPC reads only the lowercase proxy variables.
    proxy = proxy_for(f"https://{address}")
    options = [_REPLY_LIMIT, ("grpc.http_proxy", proxy) if proxy else _NO_PROXY]
    return _client(grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(root_certificates), options))


async def connect_to_emulator(address: str) -> BatchServiceAsyncClient:
    options = [_REPLY_LIMIT, _NO_PROXY, ("grpc.max_reconnect_backoff_ms", 2000)]
    return _client(grpc.aio.insecure_channel(address, options))


def _client(channel: grpc.aio.Channel) -> BatchServiceAsyncClient:
    return BatchServiceAsyncClient(transport=Transport(channel=channel))
