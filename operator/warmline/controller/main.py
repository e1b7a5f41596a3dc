"""Puts the operator together and runs it."""

import asyncio
import logging

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector

from warmline import __version__
from warmline.api.base import GROUP, PLURAL
from warmline.api.duration import format_duration
from warmline.controller.endpoints import build_app
from warmline.controller.index import Index
from warmline.controller.logs import configure_logging
from warmline.controller.loop import Loop
from warmline.controller.metrics import OperatorMetrics
from warmline.controller.settings import Settings
from warmline.controller.watches import run_watches
from warmline.kube.client import KubeClient, KubeError
from warmline.kube.connection import NoClusterError, load_configuration
from warmline.signals.collector import Collector
from warmline.signals.prometheus import Prometheus

_log = logging.getLogger(__name__)
# Helm creates the CRD and the rights together with the pod, and they take a moment to apply.
_ACCESS_ATTEMPTS = 4
_ACCESS_HINTS = {
    401: "check the credentials",
    403: "grant the operator the rights in the chart's ClusterRole",
    404: f"install the CRD {PLURAL}.{GROUP}, with the chart or from crds/",
}


class StartError(Exception):
    """The message names what to change."""


def run_operator(settings: Settings) -> None:
    configure_logging(settings.log_format, settings.log_level)
    asyncio.run(_run(settings))


async def _run(settings: Settings) -> None:
    try:
        kube = KubeClient(load_configuration(settings.kubeconfig, settings.context))
    except NoClusterError as error:
        raise StartError(str(error)) from None
    await _check_access(kube, settings)

    index, prometheus = Index(), Prometheus(settings)
    loop = Loop(settings, index, kube, Collector(settings, prometheus))
    registry = CollectorRegistry()
    registry.register(OperatorMetrics(loop, prometheus.queries_by_result, kube.requests_by_result))
    ProcessCollector(registry=registry)
    server = web.AppRunner(build_app(loop, registry), access_log=None, shutdown_timeout=1)
    await server.setup()
    try:
        await web.TCPSite(server, *settings.listen_address).start()
    except OSError as error:
        raise StartError(f"--listen (WARMLINE_LISTEN): cannot listen on {settings.listen}: {error.strerror}") from None

    _log.info(
        "Warmline %s decides every %s for %s, from %s",
        __version__,
        format_duration(settings.tick_s),
        ", ".join(settings.namespaces) or "all namespaces",
        settings.prometheus_url,
    )
    # Started before Kopf, which on its way out cancels every task younger than itself.
    tasks = [asyncio.create_task(loop.run()), asyncio.create_task(run_watches(settings, index))]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await server.cleanup()


async def _check_access(kube: KubeClient, settings: Settings) -> None:
    for attempts_left in reversed(range(_ACCESS_ATTEMPTS)):
        try:
            for namespace in settings.namespaces or (None,):
                await asyncio.to_thread(kube.check_access, namespace)
        except KubeError as error:
            if not attempts_left:
                hint = _ACCESS_HINTS.get(error.status or 0, "check --kubeconfig and --context")
                raise StartError(f"cannot list policies and pods: {error}; {hint}") from None
            await asyncio.sleep(1)
        else:
            return
