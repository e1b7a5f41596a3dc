"""A loopback proxy in front of a test's own API server or Prometheus. It records requests, and can misbehave."""

import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests
import urllib3
from requests.adapters import HTTPAdapter


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: str
    headers: dict
    body: bytes
    at_s: float


class Proxy:
    """`tamper(request)` gives a status and a JSON document to answer with, or None to let the request through."""

    def __init__(self, upstream, ca_file=None):
        self.requests = []
        self.tamper = lambda request: None
        self._upstream = upstream
        self._session = requests.Session()
        self._session.trust_env, self._session.verify = False, str(ca_file or "") or True
        self._session.mount(upstream, HTTPAdapter(pool_maxsize=128))
        self._is_away = False
        self._clients, self._streams = set(), set()
        self._closed = threading.Event()
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                proxy._serve(self)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def ask_upstream(self, request):
        with self._send(request) as answer:
            return answer.status_code, answer.json()

    def hang(self, _request):
        self._closed.wait(60)
        return 504, {}

    def go_away(self):
        """Cuts every connection, watches too, and takes no request until `come_back`."""
        self._is_away = True
        for client in list(self._clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def come_back(self):
        self._is_away = False

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self.go_away()
        for stream in list(self._streams):
            with suppress(OSError, RuntimeError, ValueError):
                stream.raw.shutdown()
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, handler):
        self._clients.add(handler.connection)
        # A connection that fails on one side is dropped on the other.
        with suppress(OSError, urllib3.exceptions.HTTPError):
            if not self._is_away:
                self._answer(handler)
        self._clients.discard(handler.connection)

    def _answer(self, handler):
        body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        path, _, query = handler.path.partition("?")
        request = Request(handler.command, path, query, dict(handler.headers), body, time.monotonic())
        self.requests.append(request)
        if answer := self.tamper(request):
            _reply(handler, answer[0], json.dumps(answer[1]).encode())
            return
        with self._send(request) as stream:
            self._streams.add(stream)
            try:
                is_watch = "watch=" in query
                _reply(handler, stream.status_code, stream.iter_content(None) if is_watch else stream.content)
            finally:
                self._streams.discard(stream)

    def _send(self, request):
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
        url = f"{self._upstream}{request.path}?{request.query}"
        return self._session.request(request.method, url, headers=headers, data=request.body, stream=True)


def _reply(handler, status, body):
    """A whole body goes with its length. Otherwise one that is cut off would pass for a complete, malformed answer."""
    handler.send_response(status)
    handler.send_header("Content-Type", "application/json")
    if isinstance(body, bytes):
        handler.send_header("Content-Length", str(len(body)))
    handler.end_headers()
    for chunk in [body] if isinstance(body, bytes) else body:
        handler.wfile.write(chunk)
