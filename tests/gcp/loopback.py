"""Stand-ins for Google over TLS, and for a company's proxy. All are on 127.0.0.1."""

import json
import select
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import grpc
from google.oauth2.credentials import Credentials

from batchwarden.gcp.apis import Apis


class Call(NamedTuple):
    path: str
    authorization: str | None
    time: float


class _Server(ThreadingHTTPServer):
    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.address = f"127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        """Keeps the tests' output clean."""


class RestServer(_Server):
    """Answers for OAuth, IAM and any other API. `replies` has those to give first, by the end of the path."""

    def __init__(self, certificates):
        super().__init__(_RestHandler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificates.certificate, certificates.key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.calls, self.replies = [], {}
        self.apis = Apis(f"https://{self.address}", self._user)

    def _user(self):
        token_uri = f"https://{self.address}/token"
        return Credentials(None, refresh_token="r", token_uri=token_uri, client_id="i", client_secret="s")

    def calls_to(self, ending):
        return [call for call in self.calls if call.path.endswith(ending)]

    def reply_to(self, path):
        for ending, replies in self.replies.items():
            if path.endswith(ending) and replies:
                return replies.pop(0)
        if path == "/token":
            return 200, {}, {"access_token": "own", "expires_in": 3600}
        return token_reply("borrowed", 3600) if path.endswith(":generateAccessToken") else (200, {}, {})


def token_reply(token, seconds):
    expiry = datetime.now(UTC) + timedelta(seconds=seconds)
    return 200, {}, {"accessToken": token, "expireTime": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"}


def too_many_requests(retry_after):
    return 429, {"Retry-After": retry_after}, {"error": {"message": "Slow down."}}


class _RestHandler(_Handler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.calls.append(Call(self.path, self.headers["Authorization"], time.monotonic()))
        status, headers, body = self.server.reply_to(self.path)
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json", "Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        self.do_GET()


class BatchServer(grpc.GenericRpcHandler):
    """Gives an empty reply to any call. Before that, RESOURCE_EXHAUSTED with each metadata in `refusals`."""

    def __init__(self):
        self.calls, self.refusals = [], []

    def service(self, details):
        def answer(_, context):
            authorization = dict(details.invocation_metadata).get("authorization")
            self.calls.append(Call(details.method, authorization, time.monotonic()))
            if self.refusals:
                context.set_trailing_metadata(self.refusals.pop(0))
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "Slow down.")
            return b""

        return grpc.unary_unary_rpc_method_handler(answer)

    @contextmanager
    def serving(self, certificates):
        server = grpc.server(ThreadPoolExecutor(2), [self])
        pair = certificates.key.read_bytes(), certificates.certificate.read_bytes()
        self.address = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', grpc.ssl_server_credentials([pair]))}"
        server.start()
        try:
            yield self
        finally:
            server.stop(None).wait()


class ConnectProxy(_Server):
    """Tunnels only to 127.0.0.1, and notes the address and the credentials of each request."""

    def __init__(self):
        super().__init__(_ProxyHandler)
        self.tunnels, self.refuses = [], False


class _ProxyHandler(_Handler):
    def do_CONNECT(self):
        self.server.tunnels.append((self.path, self.headers["Proxy-Authorization"]))
        host, _, port = self.path.rpartition(":")
        if host != "127.0.0.1" or self.server.refuses:
            self.send_error(403)
            return
        with socket.create_connection((host, int(port))) as upstream, suppress(OSError):
            self.send_response(200)
            self.end_headers()
            other = {self.connection: upstream, upstream: self.connection}
            while data := (source := select.select(other, [], [])[0][0]).recv(2**16):
                other[source].sendall(data)
