"""`warmline agent` as a process, over the stand-in NVML library and a stand-in for the kubelet's socket."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import grpc
import requests
from prometheus_client.parser import text_string_to_metric_families

from e2e.testbed.nvml import library
from e2e.testbed.nvml.wire import field
from e2e.testbed.process import Daemon, free_port
from e2e.testbed.wait import wait_for

WARMLINE = Path(sys.executable).with_name("warmline")


def pod(name: str, *device_ids: str, resource: str = "nvidia.com/gpu", container: str = "server") -> bytes:
    """An entry of the kubelet's answer, for a pod of the namespace `shop`, with fields that the agent does not read."""
    devices = field(2, field(1, resource), *(field(2, each) for each in device_ids), field(3, field(1)))
    sidecar = field(3, field(1, "sidecar"))
    return field(
        1, field(1, name), field(2, "shop"), sidecar, field(3, field(1, container), devices, field(3, b"\1\2"))
    )


class Scrape:
    def __init__(self, text: str) -> None:
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        assert len({(each.name, *each.labels.items()) for each in self.samples}) == len(self.samples), text

    def by(self, name: str, *keys: str, **labels: object) -> dict:
        """The values of `warmline_agent_NAME` that have `labels`, by the label or labels in `keys`."""
        wanted = {label: str(value) for label, value in labels.items()}.items()
        found = [
            each for each in self.samples if each.name == f"warmline_agent_{name}" and wanted <= each.labels.items()
        ]
        values = {"/".join(each.labels[key] for key in keys): round(each.value, 6) for each in found}
        assert len(values) == len(found), found
        return values

    def one(self, name: str, **labels: object) -> float | None:
        return self.by(name, **labels).get("")

    def names(self, **labels: object) -> set[str]:
        wanted = {label: str(value) for label, value in labels.items()}.items()
        prefix = "warmline_agent_gpu_"
        own = (each for each in self.samples if each.name.startswith(prefix) and wanted <= each.labels.items())
        return {each.name.removeprefix(prefix) for each in own}


class Host:
    """With no `library_dir`, the machine's own driver is used."""

    def __init__(self, cleanup: ExitStack, library_dir: Path | None) -> None:
        self._cleanup = cleanup
        # Not pytest's directory, which is too long for a socket's path.
        self.directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.library_dir = library_dir
        self.port = free_port()
        self.answer: Callable[[], bytes] = bytes
        self._readings: dict[str, object] = {}

    def set(self, readings: Mapping[str, object]) -> None:
        self._readings |= readings
        (self.directory / "next").write_text(library.state_text(self._readings))
        (self.directory / "next").replace(self.directory / "state")

    def set_pods(self, pods: Iterable[bytes]) -> None:
        answer = b"".join(pods)
        self.answer = lambda: answer

    def start_kubelet(self) -> grpc.Server:
        methods = {"List": grpc.unary_unary_rpc_method_handler(lambda *_: self.answer())}
        service = grpc.method_handlers_generic_handler("v1.PodResourcesLister", methods)
        server = grpc.server(ThreadPoolExecutor(4), [service])
        server.add_insecure_port(f"unix:{self.directory / 'kubelet.sock'}")
        server.start()
        self._cleanup.callback(server.stop, None)
        return server

    def spawn(self, *flags: str) -> Daemon:
        own = [f"--kubelet-socket={self.directory / 'kubelet.sock'}", f"--listen=127.0.0.1:{self.port}"]
        command = [WARMLINE, "agent", *own, "--interval=150ms", "--activity-window=150ms", *flags]
        stand_in = {"LD_LIBRARY_PATH": str(self.library_dir), library.STATE_VARIABLE: str(self.directory / "state")}
        environment = os.environ | (stand_in if self.library_dir else {})
        self.agent = self._cleanup.enter_context(Daemon(command, self.directory / "log", env=environment))
        return self.agent

    def start(self, *gpus: library.Readings, pods: Iterable[bytes] = (), flags: Iterable[str] = ()) -> grpc.Server:
        """Returns the kubelet."""
        self.set(library.driver(*gpus))
        self.set_pods(pods)
        kubelet = self.start_kubelet()
        self.spawn(*flags).wait_until(lambda: self.get("/healthz").ok, "the agent to be healthy")
        return kubelet

    def get(self, path: str) -> requests.Response:
        return requests.get(f"http://127.0.0.1:{self.port}{path}", timeout=30)

    def scrape(self) -> Scrape:
        return Scrape(self.get("/metrics").text)

    def until(self, look: Callable[[Scrape], object], expected: object = True) -> Scrape:
        """Returns the first scrape in which `look` finds what is expected."""

        def matching() -> Scrape | None:
            scrape = self.scrape()
            return scrape if look(scrape) == expected else None

        def describe() -> str:
            return f"Found {look(self.scrape())}\n{self.agent.log_tail()}"

        return wait_for(matching, str(expected), interval_s=0.05, describe=describe)
