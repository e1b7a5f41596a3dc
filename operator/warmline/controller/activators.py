"""Long-polls each activator pod for its report. A pod answers at once when it starts to hold a connection."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import aiohttp

from warmline.api.activator import ACTIVATOR_LABEL, LONGEST_POLL_S, REPORT_PATH, Held, PolicyReport, Report, id_of
from warmline.api.wake import Wake
from warmline.controller.policy import Policy
from warmline.controller.settings import Settings
from warmline.core.observation import WakeFault, WakeReading
from warmline.kube.reading import list_all
from warmline.kube.slices import SliceClient
from warmline.kube.transport import Body, KubeError, Transport

_log = logging.getLogger(__name__)
_LIST_EVERY_S, _RETRY_S, _SWEEP_EVERY_S = 2.0, 0.25, 120.0
# Nodes take a moment to route to a new slice.
_SETTLED_S = 3.0
# So that a restart of its pods, or of the operator, does not wake every target.
_DOWN_AFTER_S = 15.0
# After this long, a pod on a lost node is no longer Ready. An unreachable pod that is still Ready accepts connections
# that the operator never learns of.
_CUT_OFF_AFTER_S = 90.0


@dataclass(slots=True)
class _Pod:
    url: str
    polling: "asyncio.Task[None] | None" = None
    is_ready: bool = False
    # The latest report, and when it came on the monotonic clock. None while it does not answer.
    heard: tuple[Report, float] | None = None
    silent_since_s: float = math.inf
    # It has failed to answer twice in a row, so its EndpointSlices are deleted. A live pod recreates them.
    is_dead: bool = False


class Activators:
    """`Activators()` has none installed."""

    def __init__(self, settings: Settings | None = None, transport: Transport | None = None) -> None:
        self._name = settings.activator if settings else None
        self._slices = (
            SliceClient(transport, self._name, settings.namespaces) if settings and transport and self._name else None
        )
        self._pods: dict[str, _Pod] = {}
        # For each policy UID that no pod reports on: when that began, and when it was last checked.
        self._unread: dict[str, tuple[float, float]] = {}
        self._must_sweep = asyncio.Event()
        self._fault = ""

    def held(self, policy: Policy) -> Held:
        """The policy's held connections, summed over the activator's pods, with ages as of now."""
        total, now_s = Held(), time.monotonic()
        for report, at_s, _ in self._reports(policy):
            held, late_s = report.held, now_s - at_s
            for name in ("connections", "requests_per_s", "passed_on", "total_wait_s", "refused", "abandoned"):
                setattr(total, name, getattr(total, name) + getattr(held, name))
            total.longest_wait_s = max(total.longest_wait_s, held.longest_wait_s)
            for name in ("asked_ago_s", "released_ago_s"):
                if (age_s := getattr(held, name)) is not None:
                    setattr(total, name, min(age_s + late_s, getattr(total, name) or math.inf))
        return total

    def reading(self, policy: Policy, wake: Wake, now_s: float) -> tuple[WakeReading, Mapping[str, str] | None]:
        """Also the Service's selector, if it is known. `now_s` is on the wall clock."""
        if self._slices is None:
            message = (
                "the activator is not installed. To scale to zero, set activator.enabled=true in the Helm chart, or "
                "name your gateway in the policy's wake.source"
            )
            return WakeReading(fault=WakeFault("ActivatorNotInstalled", message)), None
        held = self.held(policy)
        staying = [
            (report, time.monotonic() - at_s)
            for report, at_s, is_leaving in self._reports(policy)
            if not is_leaving and report.generation == policy.generation
        ]
        able = [(report, age_s) for report, age_s in staying if report.refusal is None]
        fault = self._find_fault(policy, wake, [report.refusal for report, _ in staying])
        asked_ago_s = 0.0 if held.connections else held.asked_ago_s
        released_ago_s = 0.0 if held.connections else held.released_ago_s
        reading = WakeReading(
            last_request_s=None if asked_ago_s is None else now_s - asked_ago_s,
            requests_per_s=held.requests_per_s,
            fault=fault,
            is_in_place=any(
                each.placed_for_s is not None and each.placed_for_s + age_s >= _SETTLED_S for each, age_s in able
            ),
            released_s=None if released_ago_s is None else now_s - released_ago_s,
        )
        return reading, able[0][0].selector if able else None

    def _find_fault(self, policy: Policy, wake: Wake, refusals: list[str | None]) -> WakeFault | None:
        """`refusals` has an entry for each pod that reports on the policy: why it cannot serve it, or None."""
        now_s, uid = time.monotonic(), policy.ref.uid
        since_s, _ = self._unread.pop(uid, (now_s, now_s))
        if not refusals:
            self._unread[uid] = since_s, now_s
            if now_s - since_s < _DOWN_AFTER_S:
                return WakeFault("NotReadYet", f"waiting for the activator to read the Service {wake.service}")
            return WakeFault(
                "ActivatorDown",
                f"no pod of the activator {self._name} reports on this policy, so no request could wake the "
                "target from zero. Check the activator's pods and their logs",
            )
        for name, pod in list(self._pods.items()):
            if pod.is_ready and now_s - pod.silent_since_s > _CUT_OFF_AFTER_S:
                return WakeFault(
                    "ActivatorDown",
                    f"the operator cannot reach the activator at {pod.url}. Check that no NetworkPolicy "
                    f"blocks traffic from the operator to the pod {name}",
                )
        return None if None in refusals else WakeFault("ServiceRefused", refusals[0] or "")

    def _reports(self, policy: Policy) -> list[tuple[PolicyReport, float, bool]]:
        heard = [each for pod in list(self._pods.values()) if (each := pod.heard)]
        return [(own, at_s, told.is_leaving) for told, at_s in heard if (own := told.policies.get(policy.ref.uid))]

    async def run(self, leads: Callable[[], bool], on_held: Callable[[Collection[str]], None]) -> None:
        """`on_held` gets the UIDs of the policies that have a connection waiting."""
        timeout = aiohttp.ClientTimeout(total=2 * LONGEST_POLL_S, connect=2)
        async with aiohttp.ClientSession(timeout=timeout, raise_for_status=True) as session:
            swept_at_s = -math.inf
            while True:
                try:
                    self._follow(await asyncio.to_thread(self._list_pods), session, on_held)
                    if leads() and (self._must_sweep.is_set() or time.monotonic() - swept_at_s > _SWEEP_EVERY_S):
                        self._must_sweep.clear()
                        swept_at_s = -math.inf
                        await asyncio.to_thread(self._sweep)
                        swept_at_s = time.monotonic()
                except KubeError as error:
                    if str(error) != self._fault:
                        _log.warning("cannot list the activator's pods or clean up its EndpointSlices: %s", error)
                    self._fault = str(error)
                    await asyncio.sleep(_LIST_EVERY_S)
                waiting = asyncio.create_task(self._must_sweep.wait() if leads() else asyncio.sleep(_LIST_EVERY_S))
                await asyncio.wait([waiting], timeout=_LIST_EVERY_S)
                waiting.cancel()

    def _list_pods(self) -> list[Body]:
        assert self._slices is not None and self._name is not None
        path = f"/api/v1/namespaces/{self._name.partition('/')[0]}/pods"
        return list(list_all(self._slices.transport, path, f"{ACTIVATOR_LABEL}={id_of(self._name)}"))

    def _follow(
        self, bodies: list[Body], session: aiohttp.ClientSession, on_held: Callable[[Collection[str]], None]
    ) -> None:
        last, pods = self._pods, {}
        for body in bodies:
            name, status = body["metadata"]["name"], body.get("status") or {}
            if (address := status.get("podIP")) and status.get("phase") not in ("Succeeded", "Failed"):
                port = body["spec"]["containers"][0]["ports"][0]["containerPort"]
                url = f"http://{f'[{address}]' if ':' in address else address}:{port}{REPORT_PATH}"
                # After its node's restart, a pod has its name and another address.
                pod = pods[name] = last[name] if name in last and last[name].url == url else _Pod(url)
                pod.is_ready = any(
                    (c["type"], c["status"]) == ("Ready", "True") for c in status.get("conditions") or ()
                )
                pod.polling = pod.polling or asyncio.create_task(self._poll(pod, session, on_held))
        self._pods = pods
        for name, pod in last.items():
            if pods.get(name) is not pod and pod.polling:
                pod.polling.cancel()
                self._must_sweep.set()
        for uid, (_, asked_s) in list(self._unread.items()):
            if time.monotonic() - asked_s > 5 * _SWEEP_EVERY_S:
                self._unread.pop(uid, None)

    async def _poll(
        self, pod: _Pod, session: aiohttp.ClientSession, on_held: Callable[[Collection[str]], None]
    ) -> None:
        while True:
            try:
                known = {"version": pod.heard[0].version} if pod.heard else None
                async with session.get(pod.url, params=known) as answer:
                    report = Report.model_validate_json(await answer.read())
            except (aiohttp.ClientError, TimeoutError, ValueError):
                is_again = pod.heard is None
                if is_again and not pod.is_dead:
                    self._must_sweep.set()
                pod.heard, pod.is_dead = None, is_again
                pod.silent_since_s = min(pod.silent_since_s, time.monotonic())
                await asyncio.sleep(_RETRY_S if is_again else 0)
            else:
                pod.heard, pod.is_dead, pod.silent_since_s = (report, time.monotonic()), False, math.inf
                on_held([uid for uid, each in report.policies.items() if each.held.connections])

    def _sweep(self) -> None:
        """Deletes the EndpointSlices of dead pods. Otherwise some of the Service's connections would fail."""
        assert self._slices is not None
        for each in list(self._slices.list_all()):
            if each.pod not in self._pods or self._pods[each.pod].is_dead:
                self._slices.delete(each)
                _log.info(
                    "removed the unreachable activator pod %s from the Service %s/%s",
                    each.pod,
                    each.namespace,
                    each.service,
                )
