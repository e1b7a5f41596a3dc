"""Reads from a pod's spec how its server is let into the Service, and out of it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from warmline.kube.gpus import gpus_per_unit

_SERVER_NAMES = ("triton", "vllm")
_DEFAULT_GRACE_S = 30
_SLEEP = re.compile(r"\bsleep\s+(\d{1,9}(?:\.\d+)?)([smh]?)\b")
_SLEEP_UNITS_S = {"": 1, "s": 1, "m": 60, "h": 3600}


class Drain(NamedTuple):
    container: str
    has_readiness_probe: bool
    # None for a preStop hook whose length does not show, such as a script or an HTTP call.
    pause_s: float | None
    grace_s: float


def read_drain(spec: Mapping[str, Any]) -> Drain:
    # A mesh may put its sidecar, with a probe of its own, first.
    server = max(spec["containers"], key=_likeness_to_a_server)
    return Drain(
        server.get("name", ""),
        bool(server.get("readinessProbe")),
        _pause_s((server.get("lifecycle") or {}).get("preStop")),
        spec.get("terminationGracePeriodSeconds", _DEFAULT_GRACE_S),
    )


def _likeness_to_a_server(container: Mapping[str, Any]) -> tuple[bool, bool]:
    resources = container.get("resources") or {}
    has_gpu = bool(resources.get("claims")) or any(map(gpus_per_unit, resources.get("limits") or ()))
    # Not the image's path: vLLM's routers and sidecars are published under its name too.
    words = " ".join(
        (container.get("name", ""), container.get("image", "").rpartition("/")[2], *(container.get("command") or ()))
    )
    return has_gpu, any(name in words for name in _SERVER_NAMES)


def _pause_s(hook: Mapping[str, Any] | None) -> float | None:
    if not hook:
        return 0.0
    if hook.get("sleep"):
        return float(hook["sleep"].get("seconds", 0))
    sleeps = _SLEEP.findall(" ".join((hook.get("exec") or {}).get("command") or ()))
    return sum(float(amount) * _SLEEP_UNITS_S[unit] for amount, unit in sleeps) if sleeps else None
