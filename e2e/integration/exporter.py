"""Synthetic series under Triton's and DCGM's names, for a real Prometheus to scrape. Real Triton is in e2e/cluster."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

Line = tuple[str, Mapping[str, str], float]


def triton_lines(labels: Mapping[str, str], requests_per_s: float, age_s: float) -> list[Line]:
    """A model that has served this rate all along: 5 requests a batch, 100 ms of compute and 20 ms of queue."""
    requests = requests_per_s * age_s
    labels = {"version": "1", **labels}
    return [
        ("nv_inference_request_success", labels, requests),
        ("nv_inference_count", labels, requests),
        ("nv_inference_exec_count", labels, requests / 5),
        ("nv_inference_request_duration_us", labels, requests * 120_000),
        ("nv_inference_queue_duration_us", labels, requests * 20_000),
        ("nv_inference_compute_infer_duration_us", labels, requests * 100_000),
        ("nv_inference_pending_request_count", labels, 0),
    ]


class Exporter:
    """Serves `lines(seconds since its start)` on loopback. Frozen, it stamps them all with its start."""

    def __init__(self, lines: Callable[[float], Iterable[Line]], *, frozen: bool = False) -> None:
        started_s, started_ms = time.monotonic(), round(time.time() * 1000)

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                # Stamped here, so that a scrape that is late does not bend the rates.
                age_s, stamp_ms = time.monotonic() - started_s, started_ms if frozen else round(time.time() * 1000)
                body = "".join(f"{_series(name, labels)} {value} {stamp_ms}\n" for name, labels, value in lines(age_s))
                self.send_response(200)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)

    def job(self, name: str = "synthetic") -> dict[str, Any]:
        return {"job_name": name, "static_configs": [{"targets": [f"127.0.0.1:{self._server.server_port}"]}]}

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


def _series(name: str, labels: Mapping[str, str]) -> str:
    escaped = {
        label: text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") for label, text in labels.items()
    }
    return name + "{" + ",".join(f'{label}="{text}"' for label, text in escaped.items()) + "}"
