"""Reads the readiness probe and the shutdown settings of a pod's inference server."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from warmline.kube.gpus import gpus_per_unit
from warmline.servers.reading.server import Shutdown
from warmline.servers.types import SERVER_TYPES

_DEFAULT_GRACE_S = 30
_SLEEP = re.compile(r"\bsleep\s+(\d{1,9}(?:\.\d+)?)([smh]?)\b")
_SLEEP_UNITS_S = {"": 1, "s": 1, "m": 60, "h": 3600}


class Drain(NamedTuple):
    container: str
    has_readiness_probe: bool
    # None for a preStop hook whose length does not show, such as a script or an HTTP call.
    pause_s: float | None
    grace_s: float
    # None where the command line does not show it, as behind a script.
    shutdown: Shutdown | None


def server_container(spec: Mapping[str, Any]) -> Mapping[str, Any]:
    # A mesh may put its sidecar, with a probe of its own, first.
    server: Mapping[str, Any] = max(spec["containers"], key=_likeness_to_a_server)
    return server


def read_drain(spec: Mapping[str, Any]) -> Drain:
    server = server_container(spec)
    return Drain(
        server.get("name", ""),
        bool(server.get("readinessProbe")),
        _pause_s((server.get("lifecycle") or {}).get("preStop")),
        spec.get("terminationGracePeriodSeconds", _DEFAULT_GRACE_S),
        _read_shutdown(server),
    )


def _likeness_to_a_server(container: Mapping[str, Any]) -> tuple[bool, bool]:
    resources = container.get("resources") or {}
    has_gpu = bool(resources.get("claims")) or any(map(gpus_per_unit, resources.get("limits") or ()))
    # Not the image's path: vLLM's routers and sidecars are published under its name too.
    words = " ".join(
        (container.get("name", ""), container.get("image", "").rpartition("/")[2], *(container.get("command") or ()))
    )
    return has_gpu, bool(types_named_in(words))


def types_named_in(words: str) -> list[str]:
    patterns = {name: each.container_words for name, each in SERVER_TYPES.items() if each.container_words}
    return [name for name, pattern in patterns.items() if re.search(pattern, words.lower(), re.DOTALL)]


def _read_shutdown(server: Mapping[str, Any]) -> Shutdown | None:
    for kind in SERVER_TYPES.values():
        line = " ".join((*(server.get("command") or kind.default_command(server)), *(server.get("args") or ())))
        if kind.shutdown and re.search(kind.shutdown[0], line):
            flag, default_s = kind.shutdown[1]
            # Some servers take underscores for hyphens.
            if given := re.findall(rf"{flag}[=\s]+[\"']?(\d{{1,9}}\b)?", line.replace("_", "-")):
                return Shutdown(flag, int(given[-1])) if given[-1] else None
            # A file of settings, or a variable, may hold the flag.
            return None if re.search(r"--config[=\s]|\s\"?\$", line) else Shutdown(flag, default_s)
    return None


def _pause_s(hook: Mapping[str, Any] | None) -> float | None:
    if not hook:
        return 0.0
    if hook.get("sleep"):
        return float(hook["sleep"].get("seconds", 0))
    sleeps = _SLEEP.findall(" ".join((hook.get("exec") or {}).get("command") or ()))
    return sum(float(amount) * _SLEEP_UNITS_S[unit] for amount, unit in sleeps) if sleeps else None
