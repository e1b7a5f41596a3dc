"""Serves the synthetic series to Prometheus, on loopback."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmarks.scale import batching
from benchmarks.scale.series import PodSeries

# Prometheus gives each target its own phase. A workload's pods share a target, so they are scraped at one instant.
_TARGETS = 100


@contextmanager
def exporting(series: Sequence[PodSeries]) -> Iterator[dict[str, Any]]:
    """Yields the scrape job."""
    targets = min(_TARGETS, len(series))
    # Now, or each of the first scrapes would work it out for itself, and time out.
    batching.table()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            now_s = time.time()
            body = "".join(each.scrape(now_s) for each in series[int(self.path[1:]) :: targets]).encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        configs = [
            {"targets": [address], "labels": {"__metrics_path__": f"/{number}", "instance": f"synthetic-{number}"}}
            for number in range(targets)
        ]
        try:
            yield {"job_name": "synthetic", "honor_labels": True, "static_configs": configs}
        finally:
            server.shutdown()
