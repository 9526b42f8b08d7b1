"""A TLS server that answers as a test tells it to, and a proxy that leads only there."""

import json
import socket
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Seen(NamedTuple):
    method: str
    headers: Message
    body: bytes
    certificate: dict | None
    at: float


class _Quiet(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, body, headers=()):
        data = json.dumps(body).encode()
        self.send_response(status)
        for header in (("Content-Length", len(data)), ("Content-Type", "application/json"), *headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)


class _Api(_Quiet):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = Seen(self.command, self.headers, body, self.connection.getpeercert(), time.monotonic())
        self.server.seen.append(seen)
        if self.server.retry_afters:
            self.reply(429, {"message": "slow down"}, [("Retry-After", self.server.retry_afters.pop(0))])
        elif self.server.redirect:
            self.reply(307, {}, [("Location", self.server.redirect)])
        elif self.server.accepts(seen):
            self.reply(200, self.server.answer)
        else:
            self.reply(401, {"message": "Unauthorized"})

    do_POST = do_PATCH = do_GET


class _Proxy(_Quiet):
    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers.get("Proxy-Authorization")))
        self.close_connection = True
        if self.server.refuses:
            self.reply(407, {})
            return
        with socket.create_connection(("127.0.0.1", self.server.target_port)) as far:
            self.send_response(200)
            self.end_headers()
            threading.Thread(target=_pump, args=(far, self.connection), daemon=True).start()
            _pump(self.connection, far)


def _pump(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def _serving(handler, tls=None, **settings):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(settings, seen=[], handle_error=lambda *_: None)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def api_server(certificates):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificates.certificate, certificates.key)
    tls.load_verify_locations(certificates.certificate)
    tls.verify_mode = ssl.CERT_OPTIONAL
    return _serving(_Api, tls, retry_afters=[], redirect=None, accepts=lambda _: True, answer={"items": []})


def proxy_to(server):
    return _serving(_Proxy, target_port=server.server_port, refuses=False)
