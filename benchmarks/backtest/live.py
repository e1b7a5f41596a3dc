"""Runs real Triton servers through a scale-up, a rollout and a scale-down, and records what the client saw.

Two processes on loopback stand for a pod, with one model of each case. Prometheus relabels each model's series as a
Deployment of its own. So one run gives every case, with and without latency summaries.
"""

import asyncio
import gc
import json
import math
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import numpy as np

from e2e.testbed.local_triton import LocalTriton, add_sleeping_model
from e2e.testbed.model import Model
from e2e.testbed.prometheus import Prometheus


class Case(NamedTuple):
    title: str
    model: Model
    slo_s: float
    # The whole fleet's, when the load is highest.
    peak_requests_per_s: float
    # How many times slower the model is after the rollout.
    slowdown: float
    # A tenth of the requests take this many times longer.
    long_request_factor: float = 1


CASES = (
    Case("Knee", Model("knee", 0.002, 0.110, knee_items=4, past_knee_s=0.030), 0.5, 100, 1.4),
    Case("Knee and gaps", Model("gaps", 0, 0.180, knee_items=4, past_knee_s=0.045, gap_s=0.075), 0.85, 60, 1.3),
    Case("4 s a request", Model("slow", 0, 4.0, max_batch_size=1), 10, 0.6, 1.1),
    Case("A tenth take 8 times longer", Model("uneven", 0, 0.090, max_batch_size=1), 1.5, 13, 1.2, 8),
)
# Each is a namespace in Prometheus, with its scrape interval. Only the last keeps Triton's summaries.
VIEWS = {"default": 2, "default-15s": 15, "summaries": 2}
LENGTH_S = 390
# Seconds into the run, and the load then as a share of its peak.
_LOAD = ((0, 0.5), (40, 0.55), (90, 1.0), (115, 1.0), (145, 0.62), (260, 0.62), (300, 0.9), (345, 0.9), (LENGTH_S, 0.6))
_OLD, _NEW = "6d4b9c7f58", "79f8d5cb64"
_COLD_START_S = 10
_TIMEOUT_S = 60
_FLAGS = ("--metrics-config=summary_latencies=true", "--model-load-thread-count=8")


@dataclass
class _Pod:
    name: str
    # By whether their models have gaps. The rate limiter that makes those would delay the other models too.
    servers: dict[bool, LocalTriton]
    created_s: float = math.nan
    ready_s: float = math.nan
    ended_s: float = math.nan
    calls: set[asyncio.Task[None]] = field(default_factory=set)


def record(folder: Path) -> None:
    """Leaves Prometheus's data in `folder`, and the truth in its truth.json."""
    taken: set[int] = set()
    old, new = _pods(folder, _OLD, 5, taken), _pods(folder, _NEW, 6, taken)
    servers = [server for pod in old + new for server in pod.servers.values()]
    try:
        # A server that starts takes both cores from those that serve, as no pod on another node would.
        # So all are started before the load, and each is paused until its pod's cold start has passed.
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(_start_paused, servers))
        with Prometheus(folder, [_scrape_job(view, old + new) for view in VIEWS]):
            # A collection in the client would pass for the server's latency.
            gc.disable()
            truth = asyncio.run(_Run().play(old, new))
    finally:
        gc.enable()
        for server in servers:
            server.stop()
    (folder / "truth.json").write_text(json.dumps(truth))


def _start_paused(server: LocalTriton) -> None:
    server.start()
    server.pause()


def _pods(folder: Path, template: str, count: int, taken_ports: set[int]) -> list[_Pod]:
    pods = []
    for letter in "bcdfgh"[:count]:
        name, servers = f"{template}-x2k4{letter}", {}
        for case in CASES:
            model = case.model.slower(case.slowdown if template == _NEW else 1)
            repository = folder / "models" / f"{name}-{bool(model.gap_s)}"
            add_sleeping_model(repository, model)
            servers[bool(model.gap_s)] = _server(repository, [*_FLAGS, *model.triton_flags], taken_ports)
        pods.append(_Pod(name, servers))
    return pods


def _server(repository: Path, flags: list[str], taken_ports: set[int]) -> LocalTriton:
    """Its ports are chosen long before it starts, so another may have been given the same."""
    while True:
        server = LocalTriton(repository, flags)
        if taken_ports.isdisjoint(ports := (server.http_port, server.grpc_port, server.metrics_port)):
            taken_ports.update(ports)
            return server


def _scrape_job(view: str, pods: list[_Pod]) -> dict[str, Any]:
    rules: list[dict[str, Any]] = [{"source_labels": ["model", "pod"], "separator": "-", "target_label": "pod"}]
    if view != "summaries":
        rules.append({"source_labels": ["__name__"], "regex": ".*_summary_us.*", "action": "drop"})
    targets = [
        {
            "targets": [each.metrics_address for each in pod.servers.values()],
            "labels": {"namespace": view, "pod": pod.name},
        }
        for pod in pods
    ]
    interval = f"{VIEWS[view]}s"
    # A paused server does not refuse a scrape, and its answer would get the time at which the scrape began.
    timing = {"scrape_interval": interval, "scrape_timeout": "1s"}
    return {"job_name": view, **timing, "static_configs": targets, "metric_relabel_configs": rules}


class _Run:
    def __init__(self) -> None:
        self._ready: list[_Pod] = []
        # By model: when each request was due, and how long it took. One that failed took for ever.
        self._requests: dict[str, list[tuple[float, float]]] = {case.model.name: [] for case in CASES}

    async def play(self, old: list[_Pod], new: list[_Pod]) -> dict[str, Any]:
        # A thread for each server that may be stopping at once.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2 * len(old + new)))
        await self._start(*old[:3])
        self._start_s = time.time()
        timeout = aiohttp.ClientTimeout(total=_TIMEOUT_S)
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=timeout) as self._session:
            await asyncio.gather(self._scale(old, new), *map(self._offer, CASES))
            await asyncio.gather(*(self._stop(pod) for pod in list(self._ready)))
        lives = [(pod.created_s, pod.ready_s, pod.ended_s) for pod in old + new]
        return {"start_s": self._start_s, "pods": lives, "requests": self._requests}

    async def _scale(self, old: list[_Pod], new: list[_Pod]) -> None:
        await self._until(50)
        await self._start(old[3])
        await self._until(80)
        await self._start(old[4])
        await self._until(145)
        await self._stop(old[4])
        await self._until(175)
        # A rolling update, one pod at a time: an old pod leaves once a new one is Ready.
        leaving = []
        for before, after in zip(old[:4], new, strict=False):
            await self._start(after)
            leaving.append(asyncio.create_task(self._stop(before)))
        await self._until(275)
        await self._start(*new[4:])
        await self._until(365)
        await asyncio.gather(self._stop(new[5]), *leaving)

    async def _until(self, at_s: float) -> None:
        await asyncio.sleep(self._start_s + at_s - time.time())

    async def _start(self, *pods: _Pod) -> None:
        async def start(pod: _Pod) -> None:
            pod.created_s = time.time()
            await asyncio.sleep(_COLD_START_S)
            for server in pod.servers.values():
                server.resume()
            pod.ready_s = time.time()
            self._ready.append(pod)

        await asyncio.gather(*map(start, pods))

    async def _stop(self, pod: _Pod) -> None:
        self._ready.remove(pod)
        await asyncio.gather(*pod.calls)
        await asyncio.gather(*(asyncio.to_thread(each.stop) for each in pod.servers.values()))
        pod.ended_s = time.time()

    async def _offer(self, case: Case) -> None:
        """Open-loop Poisson arrivals, each to a Ready pod picked at random."""
        draws, at_s = random.Random(case.model.name), 0.0
        while (at_s := at_s + draws.expovariate(case.peak_requests_per_s)) < LENGTH_S:
            if draws.random() < np.interp(at_s, *zip(*_LOAD, strict=True)):
                await self._until(at_s)
                pod, factor = draws.choice(self._ready), case.long_request_factor if draws.random() < 0.1 else 1
                call = asyncio.create_task(self._send(pod, case.model, self._start_s + at_s, factor))
                pod.calls.add(call)
                call.add_done_callback(pod.calls.discard)

    async def _send(self, pod: _Pod, model: Model, due_s: float, factor: float) -> None:
        item = {"name": "INPUT", "shape": [1, 1], "datatype": "FP32", "data": [1]}
        body = {"inputs": [item], "parameters": {"slowdown": str(factor)}}
        url = f"{pod.servers[bool(model.gap_s)].url}/v2/models/{model.name}/infer"
        try:
            async with self._session.post(url, json=body) as response:
                await response.read()
                latency_s = time.time() - due_s if response.ok else math.inf
        except (aiohttp.ClientError, TimeoutError):
            latency_s = math.inf
        self._requests[model.name].append((due_s, latency_s))
