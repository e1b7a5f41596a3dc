"""Starts the agent's threads, and ends them on a signal."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from prometheus_client import CollectorRegistry, ProcessCollector

from warmline.agent.metrics import AgentMetrics
from warmline.agent.nvml import StartError, start_nvml, stop_nvml
from warmline.agent.pod_resources import Kubelet
from warmline.agent.sampler import Sampler
from warmline.agent.server import Server
from warmline.agent.settings import Settings
from warmline.api.process import host_and_port

log = logging.getLogger(__name__)

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_STOP_WITHIN_S = 3


def run_agent(settings: Settings) -> None:
    """Returns after SIGTERM or SIGINT. Call it from the main thread, before any other is started."""
    # Threads inherit the mask, so no signal lands inside the driver, and one that comes early waits its turn.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    driver_version, count = start_nvml()
    kubelet = Kubelet(settings.kubelet_socket)
    samplers = [Sampler(index, kubelet, settings) for index in range(count)]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(AgentMetrics(samplers, kubelet, driver_version))
    try:
        server = Server(*host_and_port(settings.listen), registry, partial(_healthy, samplers))
    except OSError as error:
        raise StartError(f"cannot listen on {settings.listen}: {error}. Change --listen") from error
    log.info("Reading %d GPUs with driver %s, and serving on port %d", count, driver_version, server.server_address[1])

    stop = threading.Event()
    # Each GPU has threads of its own, so that one which blocks holds up no other.
    jobs = [job for sampler in samplers for job in (sampler.sample, sampler.xid_watch.poll)]
    threads = [_repeat(kubelet.poll, settings.kubelet_interval_s, stop)]
    threads += [_repeat(job, settings.interval_s, stop) for job in jobs]
    threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()

    log.info("Stopping on %s", signal.Signals(signal.sigwait(_STOP_SIGNALS)).name)
    stop.set()
    server.shutdown()
    server.server_close()
    _release(samplers, threads)


def _healthy(samplers: Sequence[Sampler]) -> bool:
    """Fails only if a restart could help: it can reconnect to the driver, but cannot recover a lost GPU."""
    readings = [sampler.latest()[0] for sampler in samplers]
    return any(reading and reading.state != "failing" for reading in readings)


def _repeat(job: Callable[[], None], pause_s: float, stop: threading.Event) -> threading.Thread:
    def loop() -> None:
        while not stop.is_set():
            try:
                job()
            except Exception:
                log.exception("%s failed, and will be tried again", job.__qualname__)
            stop.wait(pause_s)

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    return thread


def _release(samplers: Sequence[Sampler], threads: Sequence[threading.Thread]) -> None:
    deadline_s = time.monotonic() + _STOP_WITHIN_S
    for thread in threads:
        thread.join(max(deadline_s - time.monotonic(), 0))
    if any(thread.is_alive() for thread in threads):
        # Nothing may be freed under a call that is still using it.
        log.warning("An NVML call has not returned, so the agent exits without shutting NVML down")
        return
    for sampler in samplers:
        sampler.close()
    stop_nvml()
