"""What a type of inference server must supply for its past to be read, beyond what `server.py` asks."""

from collections.abc import Mapping
from typing import Protocol

from warmline.api.spec import Server
from warmline.signals.history import tensorrt_llm, triton, vllm
from warmline.signals.history.scope import NarrowScope


class ServerPast(Protocol):
    """A module with these names."""

    def own_models(self, scope: NarrowScope, server: Server) -> NarrowScope:
        """Leaves out the series of other models on the same pods."""

    def presence_query(self, scope: NarrowScope, server: Server) -> str:
        """One cheap series that has a value whenever `demand_query` could."""

    def demand_query(self, scope: NarrowScope, server: Server, window_s: int, items_per_request: float) -> str:
        """One series: the items a second that all of the scope's pods were asked for, over the window."""


SERVER_PASTS: Mapping[str, ServerPast] = {"triton": triton, "vllm": vllm, "tensorrt-llm": tensorrt_llm}
