"""XID errors, which the driver reports as events."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import pynvml

from warmline.agent.nvml import Calls

log = logging.getLogger(__name__)

KEPT_FOR_S = 3600
# Raised by a program's own fault, or by clearing up after another error.
_APPLICATION_CODES = {13, 31, 43, 45, 68, 109}
_NO_GPU_INSTANCE = 0xFFFFFFFF
_MOST_EVENTS_A_POLL = 100


class Xid(NamedTuple):
    code: int
    at_s: float


def latest_xid(xids: Mapping[int | None, Xid], gpu_instance: int | None, now_s: float) -> Xid | None:
    """An error of the whole GPU applies to its MIG instances too.

    A hardware error outranks later application errors.
    """
    present = [xid for key, xid in xids.items() if key in (None, gpu_instance) and now_s - xid.at_s < KEPT_FOR_S]
    return max(present, key=_weight, default=None)


def with_xid(xids: Mapping[int | None, Xid], gpu_instance: int | None, xid: Xid) -> dict[int | None, Xid]:
    earlier = xids.get(gpu_instance)
    stands = earlier and xid.at_s - earlier.at_s < KEPT_FOR_S and _weight(earlier) > _weight(xid)
    return dict(xids) if stands else {**xids, gpu_instance: xid}


def _weight(xid: Xid) -> tuple[bool, float]:
    return xid.code not in _APPLICATION_CODES, xid.at_s


class XidWatch:
    """Polled apart from the GPU's readings, because an error is often what makes those block."""

    def __init__(self, gpu_index: int) -> None:
        self._gpu_index = gpu_index
        self._events: Any = None
        self._registered = False
        self.calls = Calls(gpu_index)
        # By GPU instance. None is the whole GPU.
        self.xids: Mapping[int | None, Xid] = {}

    def poll(self) -> None:
        self.calls.read("xid", self._take_events)

    def close(self) -> None:
        if self._events is not None:
            with suppress(pynvml.NVMLError):
                pynvml.nvmlEventSetFree(self._events)

    def _take_events(self) -> None:
        if self._events is None:
            self._events = pynvml.nvmlEventSetCreate()
        if not self._registered:
            gpu = pynvml.nvmlDeviceGetHandleByIndex(self._gpu_index)
            pynvml.nvmlDeviceRegisterEvents(gpu, pynvml.nvmlEventTypeXidCriticalError, self._events)
            self._registered = True
        # Events queue up between polls.
        with suppress(pynvml.NVMLError_Timeout):
            for _ in range(_MOST_EVENTS_A_POLL):
                event = pynvml.nvmlEventSetWait_v2(self._events, 10)
                if event.eventType & pynvml.nvmlEventTypeXidCriticalError:
                    self._record(event.eventData, event.gpuInstanceId)

    def _record(self, code: int, gpu_instance: int) -> None:
        instance = None if gpu_instance == _NO_GPU_INSTANCE else gpu_instance
        log.warning("GPU %d%s: XID %d", self._gpu_index, "" if instance is None else f", instance {instance}", code)
        self.xids = with_xid(self.xids, instance, Xid(code, time.monotonic()))
