"""Gives a real Prometheus a synthetic past.

A second Prometheus takes the samples by remote write, and its snapshot becomes one block of the first one's storage.
"""

import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import requests
from numpy.typing import ArrayLike

from e2e.testbed.process import Daemon, free_port
from e2e.testbed.tools import tool

_REQUEST_BYTES = 4 << 20
# A protobuf Sample with its field header. Times in milliseconds take six bytes of varint from 1971 to 2109.
_SAMPLE = np.dtype([("head", "S3"), ("value", "<f8"), ("time_tag", "u1"), ("time_ms", "u1", 6)])


class PastSeries(NamedTuple):
    name: str
    labels: Mapping[str, str]
    # Rising Unix times.
    times_s: ArrayLike
    # One for each time, or one for all.
    values: ArrayLike


def backfill(directory: Path, series: Iterable[PastSeries]) -> None:
    """Call it once, before a `Prometheus(directory)` first starts. Scrapes count only from the newest sample on."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory) as name:
        scratch, address = Path(name), f"127.0.0.1:{free_port()}"
        (scratch / "empty.yaml").write_text("{}")
        log = scratch / "prometheus.log"
        log.touch()
        flags = [
            f"--config.file={scratch / 'empty.yaml'}",
            f"--storage.tsdb.path={scratch / 'data'}",
            f"--web.listen-address={address}",
            "--web.enable-remote-write-receiver",
            "--web.enable-admin-api",
            # Samples may be half a block older than the newest, so series can come one after another.
            "--storage.tsdb.min-block-duration=120d",
            "--storage.tsdb.max-block-duration=120d",
            "--no-storage.tsdb.wal-compression",
        ]
        daemon = Daemon([tool("prometheus"), *flags], log)
        try:
            daemon.wait_until(lambda: b"Server is ready" in log.read_bytes(), "Prometheus to be ready")
            message = bytearray()
            for each in series:
                message += _encode(each)
                if len(message) > _REQUEST_BYTES:
                    _post(address, "write", _snappy(message))
                    message.clear()
            if message:
                _post(address, "write", _snappy(message))
            _post(address, "admin/tsdb/snapshot", b"")
        finally:
            daemon.stop()
        (directory / "data").mkdir(exist_ok=True)
        for block in scratch.glob("data/snapshots/*/*"):
            shutil.move(block, directory / "data")


def _post(address: str, path: str, body: bytes) -> None:
    response = requests.post(f"http://{address}/api/v1/{path}", data=body, timeout=300)
    if not response.ok:
        raise RuntimeError(f"Prometheus refused the synthetic past: {response.text}")


def _encode(series: PastSeries) -> bytes:
    times_ms = np.round(np.asarray(series.times_s, float) * 1000).astype(np.int64)
    samples = np.empty(len(times_ms), _SAMPLE)
    samples["head"], samples["value"], samples["time_tag"] = b"\x12\x10\x09", series.values, 0x10
    samples["time_ms"] = (times_ms[:, None] >> np.arange(0, 42, 7)) & 0x7F | [0x80] * 5 + [0]
    labels = sorted({"__name__": series.name, **series.labels}.items())
    header = b"".join(_field(1, _field(1, name.encode()) + _field(2, text.encode())) for name, text in labels)
    return _field(1, header + samples.tobytes())


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _snappy(content: bytearray) -> bytes:
    """One literal: valid Snappy that compresses nothing."""
    return _varint(len(content)) + b"\xfc" + (len(content) - 1).to_bytes(4, "little") + content
