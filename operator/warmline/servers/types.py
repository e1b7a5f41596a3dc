"""The types of server, by their name in a policy."""

from collections.abc import Mapping

from warmline.servers import tensorrt_llm, triton, vllm
from warmline.servers.server import ServerType

SERVER_TYPES: Mapping[str, ServerType] = {"triton": triton, "vllm": vllm, "tensorrt-llm": tensorrt_llm}
