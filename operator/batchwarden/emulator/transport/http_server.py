"""Serves JSON over plain HTTP, to programs but not to web pages."""

import ipaddress
import json
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import parse_qsl, unquote, urlsplit

from batchwarden.emulator.errors import HttpError, Json, invalid

_STOP_POLL_SECONDS = 0.02
_MAX_BODY_BYTES = 16 * 1024 * 1024


class HttpRequest(NamedTuple):
    verb: str
    path: str
    query: Mapping[str, str]
    authorization: str
    body: bytes

    def json(self) -> Json:
        try:
            body = json.loads(self.body or b"{}")
        except (ValueError, RecursionError) as error:
            raise invalid(f"Invalid JSON payload received. {error}") from None
        if not isinstance(body, dict):
            raise invalid("Invalid JSON payload received. Root element must be a message.")
        return body


# Gives the status and the body.
Answer: TypeAlias = Callable[[HttpRequest], tuple[int, Json]]


class JsonServer(socketserver.ThreadingTCPServer):
    """Listens from construction until `stop`. It avoids `HTTPServer`, which looks its own name up in DNS."""

    allow_reuse_address = sys.platform != "win32"  # there it would let two servers share a port
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, host: str, port: int, answer: Answer) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.answer = answer
        super().__init__((host.strip("[]"), port), _Handler)
        self.port: int = self.server_address[1]
        threading.Thread(
            target=self.serve_forever, args=(_STOP_POLL_SECONDS,), name="api-emulator", daemon=True
        ).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a client that hangs up is no fault
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    """Speaks HTTP/1.0, so that no connection is kept alive past `stop`."""

    server: JsonServer
    timeout = 30
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        try:
            # Read first: closing with data unread would reset the connection, and the refusal would be lost.
            body = self._read_body()
            self._refuse_web_pages()
        except HttpError as error:
            self._reply(error.http_status, error.body)
            return
        authorization = self.headers.get("Authorization", "")
        request = HttpRequest(self.command, unquote(path), dict(parse_qsl(query)), authorization, body)
        self._reply(*self.server.answer(request))

    do_POST = do_DELETE = do_GET

    def _read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not (length.isdecimal() and len(length) < 20):
            raise HttpError(411, "Send a Content-Length.", from_compute=False)
        if int(length) > _MAX_BODY_BYTES:
            raise HttpError(413, f"The body is over {_MAX_BODY_BYTES} bytes.", from_compute=False)
        return self.rfile.read(int(length))

    def _refuse_web_pages(self) -> None:
        """A browser can reach loopback for any site that it shows, and a job may run commands."""
        if "Origin" in self.headers:
            raise HttpError(403, "The emulator serves no web pages; send no Origin header.", from_compute=False)
        if not _names_loopback(self.headers.get("Host", "")):
            raise HttpError(403, "The Host header must be localhost or a loopback address.", from_compute=False)
        if self.command == "POST" and self.headers.get_content_type() != "application/json":
            raise HttpError(415, "Send Content-Type: application/json.", from_compute=False)

    def _reply(self, status: int, reply: Json) -> None:
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json; charset=UTF-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: `Emulator.api_calls` is the log."""


def _names_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
