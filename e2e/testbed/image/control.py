"""The small HTTP server through which the testbed steers a pod."""

import json
import threading
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

PORT = 9400


def serve(routes: Mapping[str, Callable[..., Any]]) -> None:
    """Serves in the background. A route takes the request's JSON object as keywords, and returns text or JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.path not in routes:
                self.send_error(404)
                return
            result = routes[self.path](**json.loads(body or "{}"))
            answer = (result if isinstance(result, str) else json.dumps(result)).encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/plain" if isinstance(result, str) else "application/json")
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST

        def log_message(self, *_: object) -> None:
            pass

    threading.Thread(target=ThreadingHTTPServer(("", PORT), Handler).serve_forever, daemon=True).start()
