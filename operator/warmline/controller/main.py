"""Puts the operator together and runs it."""

import asyncio
import functools
import itertools
import logging
import signal
import sys
import threading

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector

from warmline import __version__
from warmline.api.base import GROUP, PLURAL
from warmline.api.duration import format_duration
from warmline.controller.activators import Activators
from warmline.controller.budgets.ledgers import Budgets
from warmline.controller.budgets.pools import Pools
from warmline.controller.budgets.sync import BudgetSync
from warmline.controller.index import Index
from warmline.controller.leadership import Leadership
from warmline.controller.learning.history import HistoryLoader
from warmline.controller.logs import configure_logging
from warmline.controller.metrics.budget_series import BudgetMetrics
from warmline.controller.metrics.endpoints import build_app
from warmline.controller.metrics.operator_series import Calls, OperatorMetrics
from warmline.controller.process import tune_memory
from warmline.controller.settings import Settings
from warmline.controller.target.reader import REREAD_TICKS
from warmline.controller.target.writers import OtherWriters
from warmline.controller.tick.loop import Loop
from warmline.controller.tick.scaler import Services
from warmline.controller.tick.waking import Waking
from warmline.controller.watches import run_watches
from warmline.kube.budgets import BudgetClient
from warmline.kube.client import KubeClient
from warmline.kube.connection import NoClusterError, load_configuration
from warmline.kube.lease import LeaseClient
from warmline.kube.spares import SpareClient
from warmline.kube.transport import KubeError, Transport
from warmline.prometheus.client import Prometheus
from warmline.prometheus.collector import Collector
from warmline.prometheus.delay import DelayMeter

_log = logging.getLogger(__name__)
# Helm creates the CRD and the rights together with the pod, and they take a moment to apply.
_ACCESS_ATTEMPTS = 4
# Parsing an answer holds up the ticks for as long as it takes.
_LARGEST_HISTORY_ANSWER_BYTES = 8 << 20
_ACCESS_HINTS = {
    401: "check the credentials",
    403: "grant the operator the permissions in the chart's ClusterRole",
    404: f"install the CRD {PLURAL}.{GROUP}, with the chart or from crds/",
}


class StartError(Exception):
    """The message names what to change."""


def run_operator(settings: Settings) -> None:
    configure_logging(settings.log_format, settings.log_level)
    tune_memory()
    # Handles SIGTERM until Kopf does. A container's first process ignores it by default.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    asyncio.run(_run(settings))


async def _run(settings: Settings) -> None:
    try:
        cluster = load_configuration(settings.kubeconfig, settings.context)
    except NoClusterError as error:
        raise StartError(str(error)) from None
    # The Lease has connections of its own, so that a renewal never waits behind the policies' calls.
    leadership = Leadership(LeaseClient(Transport(cluster), *settings.lease.split("/")) if settings.lease else None)
    transport, index = Transport(cluster, leadership.check), Index()
    kube = KubeClient(transport)
    prometheus = Prometheus(settings)
    history_prometheus = Prometheus(settings, largest_answer_bytes=_LARGEST_HISTORY_ANSWER_BYTES)
    history = HistoryLoader(settings, history_prometheus, settings.tick_s)
    meter = DelayMeter(settings, prometheus)
    collector = Collector(settings, prometheus, delay=lambda: meter.delay)
    spare_client = SpareClient(transport, settings.spares) if settings.spares else None
    services = Services(
        settings,
        kube,
        index,
        OtherWriters(kube, index, REREAD_TICKS * settings.tick_s),
        history,
        waking=Waking(settings, prometheus, delay=lambda: meter.delay, activators=Activators(settings, transport)),
        budgets=Budgets(Pools(index, spare_client, settings.patience_s)),
    )
    loop = Loop(services, collector, leadership, lambda: meter.measure(collector.choose_pods))
    budget_sync = BudgetSync(services.budgets, BudgetClient(transport), index, leadership, settings)
    calls = Calls(prometheus.queries_by_result, history_prometheus.queries_by_result, transport.requests_by_result)

    server = await _serve(settings, loop, calls, budget_sync)
    try:
        await _check_access(kube, settings, loop)
        _log.info(
            "Warmline %s decides every %s for %s, with metrics from %s",
            __version__,
            format_duration(settings.tick_s),
            ", ".join(settings.namespaces) or "all namespaces",
            settings.prometheus_url,
        )
        await _operate(services, loop, budget_sync)
    finally:
        history.close()
        await server.cleanup()


async def _serve(settings: Settings, loop: Loop, calls: Calls, budget_sync: BudgetSync) -> web.AppRunner:
    registry = CollectorRegistry()
    registry.register(OperatorMetrics(loop, calls))
    registry.register(BudgetMetrics(budget_sync))
    ProcessCollector(registry=registry)
    server = web.AppRunner(build_app(loop, registry), access_log=None, shutdown_timeout=1)
    await server.setup()
    try:
        await web.TCPSite(server, *settings.listen_address).start()
    except OSError as error:
        raise StartError(f"--listen (WARMLINE_LISTEN): cannot listen on {settings.listen}: {error.strerror}") from None
    return server


async def _operate(services: Services, loop: Loop, budget_sync: BudgetSync) -> None:
    settings, index = services.settings, services.index
    # Budgets are cluster-scoped, and a namespaced install would see only some of a budget's members.
    has_budgets = not settings.namespaces
    if has_budgets:
        await asyncio.to_thread(budget_sync.refresh)
    # A thread, so that a busy event loop cannot cost the Lease.
    tick_now = functools.partial(asyncio.get_running_loop().call_soon_threadsafe, loop.tick_now)
    election = threading.Thread(target=loop.leadership.run, args=(tick_now,), name="lease", daemon=True)
    election.start()
    # Started before Kopf, because on shutdown Kopf cancels every task created after it.
    tasks = [asyncio.create_task(loop.run()), asyncio.create_task(run_watches(settings, index))]
    if has_budgets:
        tasks.append(asyncio.create_task(budget_sync.run(lambda: loop.ticks > 0)))
    if settings.activator:
        following = services.waking.activators.run(lambda: loop.leadership.is_leader, loop.workers.wake)
        tasks.append(asyncio.create_task(following))
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            # A task that awaited one which Kopf cancelled is cancelled too. That is not an error.
            if not task.cancelled():
                task.result()
    finally:
        loop.leadership.stop()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await asyncio.to_thread(election.join)


async def _check_access(kube: KubeClient, settings: Settings, loop: Loop) -> None:
    failures = 0
    for attempt in itertools.count():
        try:
            for namespace in settings.namespaces or (None,):
                await asyncio.to_thread(kube.check_access, namespace)
        except KubeError as error:
            # A leader exits during an API server outage. If its restarts exited too, CrashLoopBackOff would outlast the
            # outage.
            if not (settings.lease and error.is_transient):
                failures += 1
            elif attempt % 30 == 0:
                _log.warning("waiting for the API server: %s", error)
            if failures == _ACCESS_ATTEMPTS:
                hint = _ACCESS_HINTS.get(error.status or 0, "check --kubeconfig and --context")
                raise StartError(f"cannot list policies and pods: {error}; {hint}") from None
            await asyncio.sleep(1)
            loop.note_waiting()
        else:
            return
