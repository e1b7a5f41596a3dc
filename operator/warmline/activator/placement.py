"""Puts this pod into one policy's Service while that has no Ready pod, and takes it out again."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from pydantic import ValidationError

from warmline.activator.route import Limits, Ports, Route, Share
from warmline.activator.services import Namespace, Service
from warmline.api.activator import ACTIVATOR_LABEL, LEAVING_LABEL, PolicyReport
from warmline.api.spec import Spec
from warmline.api.wake import DEFAULT_MAX_HELD, DEFAULT_MAX_WAIT_S, Wake
from warmline.kube.client import PolicyRef
from warmline.kube.slices import Slice, SliceClient, slice_of
from warmline.kube.transport import Body, KubeError

_log = logging.getLogger(__name__)
_RETRY_S = 1.0
# Nodes and gateways go on sending for a moment after a slice has gone.
_LINGER_S, _LEAVING_LINGER_S = 60.0, 5.0
# A terminating pod waits this long for another activator pod to join the Service.
_SUCCESSOR_WAIT_S = 30.0
_LEAST_QUIET_S, _QUIET_SLOS = 120.0, 4


class Order(NamedTuple):
    """What a policy asks of the activator."""

    ref: PolicyRef
    generation: int
    spec: Spec
    wake: Wake
    is_requested: bool


def read_order(body: Body) -> Order | None:
    metadata = body["metadata"]
    try:
        spec = Spec.model_validate(body.get("spec") or {})
    except ValidationError:
        return None
    if spec.wake is None or not spec.uses_activator or metadata.get("deletionTimestamp"):
        return None
    ref = PolicyRef(metadata["namespace"], metadata["name"], metadata["uid"])
    is_requested = ((body.get("status") or {}).get("activator") or {}).get("requested", False)
    return Order(ref, metadata["generation"], spec, spec.wake, is_requested)


class Replica(NamedTuple):
    """This pod."""

    name: str
    ports: Ports
    slices: SliceClient
    on_first_held: Callable[[], None]


class Placement:
    """For one policy and one Service."""

    def __init__(self, replica: Replica, namespace: Namespace, share: Share, order: Order) -> None:
        self._replica, self._namespace, self._order = replica, namespace, order
        self.slice: Slice = slice_of(order.ref, order.wake.service, replica.name)
        self._route = Route(replica.ports, share, _limits(order), replica.on_first_held)
        self._service = Service()
        self._is_wanted = self._is_ended = False
        self._leaving_since_s: float | None = None
        # Whether the slice may exist: a write that got no answer may have been stored.
        self._is_written = False
        self._placed_at_s: float | None = None
        self._removed_at_s = -math.inf
        self._fault: str | None = None
        self._changed = asyncio.Event()
        self.task = asyncio.create_task(self._run())

    @property
    def is_at_zero(self) -> bool:
        return self._is_wanted and not self._service.pods

    def report(self) -> PolicyReport:
        is_placed = self._is_wanted and self._placed_at_s is not None
        return PolicyReport(
            generation=self._order.generation,
            refusal=self._service.refusal or self._fault,
            selector=dict(self._service.selector),
            placed_for_s=time.monotonic() - (self._placed_at_s or 0.0) if is_placed else None,
            held=self._route.held(),
        )

    def update(self, order: Order) -> None:
        family = "IPv6" if ":" in self._replica.ports.address else "IPv4"
        service = self._service = self._namespace.read_service(order.wake, family)
        self._order, self._route.limits, spec = order, _limits(order), order.spec
        is_empty = not service.pods and (spec.min_warm_replicas == 0 or self._is_wanted)
        self._is_wanted = spec.mode.sets_count and service.refusal is None and (order.is_requested or is_empty)
        is_idle = service.refusal is not None or not spec.mode.sets_count
        self._route.set_backends(
            service.pods, "the service has no pods, and none is being started" if is_idle else None
        )
        self._changed.set()

    def end(self) -> None:
        """The policy has gone, or names another Service."""
        self._is_wanted, self._is_ended = False, True
        self._route.set_backends({}, "the service's autoscaling policy was deleted or changed")
        self._changed.set()

    def leave(self) -> None:
        """This pod is terminating. It still serves the connections that it has."""
        self._leaving_since_s = time.monotonic()
        self._changed.set()

    async def _run(self) -> None:
        while True:
            self._changed.clear()
            try:
                await self._step()
                self._fault = None
            except (KubeError, OSError) as error:
                fault = f"the activator cannot change the Service's endpoints: {error}"
                if fault != self._fault:
                    _log.warning("%s", fault, extra=self._order.ref.log_fields)
                self._fault = fault
                # After an uninstall the pod has no permissions left. The chart's hook then removes the slice.
                if self._leaving_since_s is not None and not self._awaits_successor():
                    self._is_written = False
                await asyncio.sleep(_RETRY_S)
                self._changed.set()
            is_stopping = self._is_ended or self._leaving_since_s is not None
            linger_s = _LEAVING_LINGER_S if is_stopping else _LINGER_S
            is_out = not self._is_written and time.monotonic() - self._removed_at_s >= linger_s
            if is_out:
                self._route.listen(())
            if is_out and is_stopping and not self._route.connections:
                return
            is_settled = not is_stopping and (is_out or self._is_written)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), None if is_settled else _RETRY_S)

    async def _step(self) -> None:
        slices, seen = self._replica.slices, self._namespace.slices_of(self.slice.service)
        own = next((each for each in seen if each.name == self.slice.name), None)
        if self._leaving_since_s is not None and self._is_wanted and own and self._awaits_successor():
            # Marked first, so that two pods that stop together do not each count on the other.
            if LEAVING_LABEL not in own.labels:
                await asyncio.to_thread(slices.mark_leaving, self.slice)
                return
            if not any(each.labels.get(ACTIVATOR_LABEL) and LEAVING_LABEL not in each.labels for each in seen):
                return
        if not self._is_wanted or self._leaving_since_s is not None:
            if self._is_written:
                self._placed_at_s = None
                await asyncio.to_thread(slices.delete, self.slice)
                self._is_written, self._removed_at_s = False, time.monotonic()
            return
        numbers = self._route.listen([port["name"] for port in self._service.ports])
        if own is None or own.ports != numbers or self._placed_at_s is None:
            ports = [{**port, "port": numbers[port["name"]]} for port in self._service.ports]
            self._is_written, self._placed_at_s = True, None
            await asyncio.to_thread(slices.create, self.slice, self._order.ref, self._replica.ports.address, ports)
            self._placed_at_s = time.monotonic()

    def _awaits_successor(self) -> bool:
        return time.monotonic() - (self._leaving_since_s or 0.0) < _SUCCESSOR_WAIT_S


def _limits(order: Order) -> Limits:
    quiet_s = max(_LEAST_QUIET_S, _QUIET_SLOS * order.spec.slo.longest_s)
    return Limits(order.wake.max_held or DEFAULT_MAX_HELD, order.wake.max_wait_s or DEFAULT_MAX_WAIT_S, quiet_s)
