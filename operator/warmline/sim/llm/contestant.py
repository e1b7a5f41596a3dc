"""Warmline on a fleet of language-model replicas, told only what their scrapes show."""

from warmline.sim.llm.fleet import LlmFleet
from warmline.sim.llm.series import tensorrt_series, vllm_series
from warmline.sim.series import Series
from warmline.sim.warmline_contestant import BaseWarmline


class LlmWarmline(BaseWarmline[LlmFleet]):
    """The policy's `server.type` says whose series the engine shows."""

    def _series_of(self, fleet: LlmFleet) -> Series:
        server = self._policy.server
        return {"vllm": vllm_series, "tensorrt-llm": tensorrt_series}[server.type](server.model)
