"""A real Triton, as a process on loopback. It has the Python backend and ensembles, and no GPU.

add_sleeping_model(directory / "models", Model(alpha_s=0.003, beta_s=0.05))
with LocalTriton(directory / "models") as triton:
    ...  # triton.url, triton.grpc_url, triton.metrics_address
"""

import json
import os
import shutil
import signal
import sys
import sysconfig
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from e2e.testbed.cache import cache_dir, locked
from e2e.testbed.model import Model
from e2e.testbed.pods import IMAGE_CONTEXT
from e2e.testbed.process import Daemon, free_ports, run
from e2e.testbed.workload import Answers, health_request

# As in image/Dockerfile. The backend needs numpy 1, so it cannot share the project's environment.
_PACKAGES = ("nvidia-pytriton==0.7.0", "numpy==1.26.4")
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _install() -> tuple[Path, Path]:
    """The environment that holds the server, and its site-packages."""
    prefix = cache_dir() / "tools" / f"{_PACKAGES[0].replace('==', '-')}-python{_PYTHON}"
    packages, complete = prefix / "lib" / f"python{_PYTHON}" / "site-packages", prefix / ".complete"
    with locked(prefix.name):
        if not complete.exists():
            print(f"Installing Triton in {prefix}", file=sys.stderr)
            run([sys.executable, "-m", "venv", "--clear", "--without-pip", prefix])
            pip = [sys.executable, "-m", "pip", "--python", prefix / "bin" / "python"]
            run([*pip, "install", "--quiet", "--no-deps", "--no-compile", *_PACKAGES], timeout_s=600)
            home = packages / "pytriton" / "tritonserver"
            shutil.copytree(home / "python_backend_stubs" / _PYTHON, home / "backends" / "python", dirs_exist_ok=True)
            for program in ("bin/tritonserver", "backends/python/triton_python_backend_stub"):
                (home / program).chmod(0o755)
            complete.touch()
    return prefix, packages


def add_model(repository: Path, name: str, config: str, code: str | None = None) -> None:
    """`config` is its config.pbtxt, and `code` its model.py, which an ensemble lacks."""
    (repository / name / "1").mkdir(parents=True)
    (repository / name / "config.pbtxt").write_text(config)
    if code is not None:
        (repository / name / "1" / "model.py").write_text(code)


def add_sleeping_model(repository: Path, model: Model, more_config: str = "") -> None:
    """The model of a `Workload`'s pods. Give the server `model.triton_flags`, or it runs without its gaps."""
    config = f"{model.config()}\n{more_config}"
    add_model(repository, model.name, config, (IMAGE_CONTEXT / "sleeping_model.py").read_text())
    if model.gap_s:
        add_model(repository, model.gap_model_name, model.gap_config(), (IMAGE_CONTEXT / "gap_model.py").read_text())


class LocalTriton:
    """Use as a context manager. Give each server a repository of its own: its log and its models' health go there."""

    def __init__(self, repository: Path, flags: Sequence[str] = ()) -> None:
        self.repository = repository
        self._flags = flags
        self.http_port, self.grpc_port, self.metrics_port = free_ports(3)
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.grpc_url = f"grpc://127.0.0.1:{self.grpc_port}"
        self.metrics_address = f"127.0.0.1:{self.metrics_port}"
        self._daemon: Daemon | None = None

    def start(self) -> None:
        """Returns once the models have been loaded."""
        prefix, packages = _install()
        home = packages / "pytriton" / "tritonserver"
        flags = [
            f"--model-repository={self.repository}",
            f"--backend-directory={home / 'backends'}",
            f"--cache-directory={home / 'caches'}",
            "--backend-config=python,shm-default-byte-size=1048576",
            "--allow-gpu-metrics=false",
            "--allow-cpu-metrics=false",
            "--http-thread-count=2",
            "--exit-timeout-secs=2",
        ]
        for service, port in (("http", self.http_port), ("grpc", self.grpc_port), ("metrics", self.metrics_port)):
            flags += [f"--{service}-address=127.0.0.1", f"--{service}-port={port}"]
        environment = {
            # The backend finds numpy through the first python3 on PATH.
            "PATH": f"{prefix / 'bin'}{os.pathsep}{os.defpath}",
            "LD_LIBRARY_PATH": f"{packages / 'nvidia_pytriton.libs'}{os.pathsep}{sysconfig.get_config_var('LIBDIR')}",
            "OPENBLAS_NUM_THREADS": "1",
        }
        log = self.repository / "triton.log"
        self._daemon = Daemon([home / "bin" / "tritonserver", *flags, *self._flags], log, env=environment)
        try:
            self._daemon.wait_until(self._is_live, "Triton to load its models", timeout_s=180)
        except BaseException:
            self.stop()
            raise

    def set_health(self, model: str, *, slowdown: float = 1, answers: Answers = "right") -> None:
        """As `Workload.set_health`, for a sleeping model."""
        body = json.dumps(health_request(slowdown, answers)).encode()
        _DIRECT.open(f"{self.url}/v2/models/{model}/infer", body, timeout=60).close()

    def pause(self) -> None:
        """It answers nothing, and takes no CPU, until `resume`."""
        assert self._daemon
        self._daemon.process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        assert self._daemon
        self._daemon.process.send_signal(signal.SIGCONT)

    def stop(self) -> None:
        if self._daemon:
            self.resume()
            self._daemon.stop()
            self._daemon = None

    def _is_live(self) -> bool:
        # The ports open only after the models have loaded, and this one last.
        _DIRECT.open(f"http://{self.metrics_address}/metrics", timeout=5).close()
        return True

    def __enter__(self) -> "LocalTriton":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
