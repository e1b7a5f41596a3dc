"""A real Prometheus, as a process on loopback."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from e2e.testbed.process import Daemon, free_port
from e2e.testbed.tools import tool

_READY_LINE = b"Server is ready to receive web requests"


def server_config(scrape_configs: Sequence[Mapping[str, Any]], scrape_interval_s: int) -> str:
    return yaml.safe_dump(
        {
            "global": {"scrape_interval": f"{scrape_interval_s}s"},
            "scrape_configs": [dict(job) for job in scrape_configs],
        }
    )


class Prometheus:
    """Use as a context manager. `url` and the stored samples stay the same across `stop` and `start`.

    `web_config` is the content of Prometheus's web configuration file, for TLS and basic auth.
    """

    def __init__(
        self,
        directory: Path,
        scrape_configs: Sequence[Mapping[str, Any]] = (),
        *,
        web_config: Mapping[str, Any] | None = None,
        scrape_interval_s: int = 1,
        flags: Sequence[str] = (),
    ) -> None:
        self._flags = flags
        self.directory = directory
        self.port = free_port()
        self.url = f"{'https' if web_config and 'tls_server_config' in web_config else 'http'}://127.0.0.1:{self.port}"
        self._daemon: Daemon | None = None
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "prometheus.yaml").write_text(server_config(scrape_configs, scrape_interval_s))
        (directory / "web.yaml").write_text(yaml.safe_dump(dict(web_config or {})))

    def start(self) -> None:
        """Returns once queries are answered. The first scrape comes some 5 s later."""
        flags = [
            f"--config.file={self.directory / 'prometheus.yaml'}",
            f"--web.config.file={self.directory / 'web.yaml'}",
            f"--storage.tsdb.path={self.directory / 'data'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
            *self._flags,
        ]
        log = self.directory / "prometheus.log"
        log.touch()
        earlier_bytes = log.stat().st_size
        self._daemon = Daemon([tool("prometheus"), *flags], log)
        try:
            # From the log, because /-/ready may sit behind the very credentials that a test is about.
            self._daemon.wait_until(lambda: _READY_LINE in log.read_bytes()[earlier_bytes:], "Prometheus to be ready")
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self._daemon:
            self._daemon.stop()
            self._daemon = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def __enter__(self) -> "Prometheus":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
