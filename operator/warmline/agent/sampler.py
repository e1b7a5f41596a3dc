"""Keeps one GPU's latest reading, for scrapes to take without a call into the driver."""

import time
from dataclasses import replace

from warmline.agent.activity import ActivityMean
from warmline.agent.gpu import Gpu
from warmline.agent.holders import Holder, device_ids, find_holders
from warmline.agent.pod_resources import Kubelet
from warmline.agent.readings import Reading
from warmline.agent.settings import Settings
from warmline.agent.xids import XidWatch

Holders = dict[int | None, frozenset[Holder]]


class Sampler:
    """One thread calls `sample` and others read, so what they share is replaced whole."""

    def __init__(self, index: int, kubelet: Kubelet, settings: Settings) -> None:
        self.gpu = Gpu(index)
        self.xid_watch = XidWatch(index)
        self._kubelet = kubelet
        self._settings = settings
        self._means: dict[int | None, ActivityMean] = {}
        self._latest: tuple[Reading, Holders] | None = None

    def sample(self) -> None:
        reading = self.gpu.read()
        holders = self._present_holders()
        usage, means = dict(reading.usage), {}
        for instance, own in reading.usage.items():
            if own.activity_ratio is not None:
                means[instance] = self._means.get(instance) or ActivityMean(self._settings.activity_window_s)
                mean = means[instance].add(reading.at_s, own.activity_ratio, holders.get(instance))
                usage[instance] = replace(own, activity_ratio=mean)
        self._means = means
        self._latest = replace(reading, usage=usage), holders

    def latest(self) -> tuple[Reading | None, Holders]:
        """The latest reading and the pods that held the GPU then. If it is stale, None and the present pods."""
        latest = self._latest
        if latest and time.monotonic() - latest[0].at_s <= self._settings.stale_after_s:
            return latest
        return None, self._present_holders()

    def device_ids(self) -> dict[str, int | None]:
        identity = self.gpu.identity
        return device_ids(identity, self.gpu.mig_devices) if identity else {}

    def close(self) -> None:
        self.gpu.close()
        self.xid_watch.close()

    def _present_holders(self) -> Holders:
        return find_holders(self.device_ids(), self._kubelet.grants or ())
