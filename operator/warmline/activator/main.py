"""Runs one pod of the activator: follows the policies, and reports to the operator."""

import asyncio
import logging
import resource
import signal
from contextlib import suppress

from aiohttp import web

from warmline.activator.placement import Order, Placement, Replica, read_order
from warmline.activator.removal import warn_left_at_zero
from warmline.activator.route import Ports, Share
from warmline.activator.services import Namespace
from warmline.activator.settings import Settings
from warmline.api.activator import LONGEST_POLL_S, REPORT_PATH, Report
from warmline.api.base import GROUP, PLURAL, VERSION
from warmline.kube.connection import load_configuration
from warmline.kube.slices import SliceClient
from warmline.kube.transport import Transport
from warmline.kube.watch import Collection, Watcher

_log = logging.getLogger(__name__)
# For watches, reports and logs.
_SPARE_FILES = 2048


class Activator:
    def __init__(self, settings: Settings, watcher: Watcher, slices: SliceClient, max_connections: int) -> None:
        self._watcher, self._max_connections = watcher, max_connections
        self._replica = Replica(settings.pod_name, Ports(str(settings.pod_address)), slices, self._notify_operator)
        self._namespaces: dict[str, tuple[Namespace, Share]] = {}
        # By the policy's UID.
        self._placements: dict[str, Placement] = {}
        self._running: set[asyncio.Future[None]] = set()
        self._version, self._report_changed = 0, asyncio.Event()
        self._is_leaving = False
        scopes = [f"/namespaces/{namespace}" for namespace in settings.namespaces] or [""]
        self._orders: dict[str, dict[str, Order]] = {}
        self._policies = [
            Collection(watcher, f"/apis/{GROUP}/{VERSION}{scope}/{PLURAL}", read_order, self._follow_policies)
            for scope in scopes
        ]

    @property
    def is_ready(self) -> bool:
        return all(each.is_listed for each in self._policies) and all(
            namespace.is_listed for namespace, _ in self._namespaces.values()
        )

    async def report(self, known_version: str | None) -> Report:
        """If the caller already has this version, waits for a change first (long polling)."""
        if known_version == str(self._version):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._report_changed.wait(), LONGEST_POLL_S)
        policies = {uid: placement.report() for uid, placement in self._placements.items()}
        return Report(version=self._version, is_leaving=self._is_leaving, policies=policies)

    async def leave(self) -> None:
        self._is_leaving = True
        self._notify_operator()
        for placement in self._placements.values():
            placement.leave()
        await asyncio.gather(*self._running)

    def _notify_operator(self) -> None:
        self._version += 1
        self._report_changed.set()
        self._report_changed = asyncio.Event()

    def _follow_policies(self) -> None:
        last, self._orders = self._orders, {}
        for order in (order for policies in self._policies for order in policies.items.values()):
            self._orders.setdefault(order.ref.namespace, {})[order.ref.uid] = order
        for name in last.keys() | self._orders.keys():
            if name not in self._namespaces:
                self._namespaces[name] = self._watch(name), Share(0)
            if last.get(name) != self._orders.get(name):
                self._follow_namespace(name)
            if name not in self._orders:
                self._namespaces.pop(name)[0].close()
        in_use = sum(any(each.spec.mode.sets_count for each in own.values()) for own in self._orders.values())
        for _, share in self._namespaces.values():
            share.most = self._max_connections // max(1, in_use)

    def _watch(self, name: str) -> Namespace:
        return Namespace(self._watcher, name, lambda: self._follow_namespace(name))

    def _follow_namespace(self, name: str) -> None:
        if name not in self._namespaces or not self._namespaces[name][0].is_listed:
            return
        orders, known = self._orders.get(name, {}), len(self._placements)
        for uid, placement in [each for each in self._placements.items() if each[1].slice.namespace == name]:
            if uid not in orders or orders[uid].wake.service != placement.slice.service:
                if uid not in orders and placement.is_at_zero:
                    self._keep(asyncio.create_task(self._warn_left_at_zero(name, placement.slice.service)))
                self._placements.pop(uid).end()
        for uid, order in orders.items():
            if uid not in self._placements and not self._is_leaving:
                self._placements[uid] = Placement(self._replica, *self._namespaces[name], order)
                self._keep(self._placements[uid].task)
            if uid in self._placements:
                self._placements[uid].update(order)
        if len(self._placements) > known:
            self._notify_operator()

    async def _warn_left_at_zero(self, namespace: str, service: str) -> None:
        cause = "Its policy was deleted, or stopped using the activator,"
        transport = self._replica.slices.transport
        _log.warning("%s", await asyncio.to_thread(warn_left_at_zero, transport, namespace, service, cause))

    def _keep(self, task: asyncio.Task[None]) -> None:
        self._running.add(task)
        task.add_done_callback(self._running.discard)


async def run_activator(settings: Settings) -> None:
    """Returns after SIGTERM or SIGINT, once its connections have ended."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    cluster = load_configuration(settings.kubeconfig, None)
    slices = SliceClient(Transport(cluster), settings.activator, settings.namespaces)
    # If this container was killed, its old EndpointSlices point to ports that are now closed.
    for each in list(slices.list_all()):
        if each.pod == settings.pod_name:
            slices.delete(each)
    watcher = Watcher(cluster)
    activator = Activator(settings, watcher, slices, _connections_that_fit(settings.max_connections))
    server = web.AppRunner(_build_app(activator), access_log=None, shutdown_timeout=0.1)
    await server.setup()
    try:
        await web.TCPSite(server, str(settings.pod_address), settings.port).start()
        await stop.wait()
        await activator.leave()
    finally:
        await server.cleanup()
        await watcher.session.close()


def _connections_that_fit(wanted: int) -> int:
    """How many connections the limit on open files allows. Each needs two file descriptors."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = 2 * wanted + _SPARE_FILES
    if most_files != resource.RLIM_INFINITY and most_files < files:
        files = most_files
        _log.warning(
            "the limit of %d open files is too low for %d connections, so the activator accepts fewer", files, wanted
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, most_files))
    return max(files - _SPARE_FILES, files // 2) // 2 if files < 2 * wanted + _SPARE_FILES else wanted


def _build_app(activator: Activator) -> web.Application:
    async def report(request: web.Request) -> web.Response:
        told = await activator.report(request.query.get("version"))
        return web.json_response(text=told.model_dump_json())

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if activator.is_ready else web.Response(status=503, text="still listing\n")

    app = web.Application()
    app.add_routes([web.get(REPORT_PATH, report), web.get("/healthz", healthz), web.get("/readyz", readyz)])
    return app
