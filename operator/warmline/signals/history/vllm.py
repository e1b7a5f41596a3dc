"""vLLM's past demand: the prompt tokens that it computed, and its output tokens."""

from warmline.api.spec import Server
from warmline.servers import vllm
from warmline.signals.history.scope import NarrowScope


def own_models(scope: NarrowScope, server: Server) -> NarrowScope:
    return scope.where(vllm.MODEL_LABEL, "=", server.model)


def presence_query(scope: NarrowScope, server: Server) -> str:
    return f"count({own_models(scope, server).select(vllm.OUTPUT_TOKENS)})"


def demand_query(scope: NarrowScope, server: Server, window_s: int, items_per_request: float) -> str:
    own, pod = own_models(scope, server), scope.pod_label

    def rate(metric: str, of: NarrowScope = own) -> str:
        # The max drops copies, from an HA pair or a second scrape job.
        return f"sum by({pod})(max by({pod},engine,reason)(rate({of.select(metric)}[{window_s}s])))"

    prompt = rate(vllm.PROMPT_TOKENS)
    # Each pod takes the first that its release has. The comparison drops the NaN of a cache that nobody asked.
    cached = [f"{prompt} * ({rate(hits)} / {rate(queries)} >= 0)" for hits, queries in vllm.PREFIX_CACHES]
    computed = f"clamp_min({prompt} - ({' or '.join([rate(vllm.CACHED_TOKENS), *cached])}), 0) or {prompt}"
    refused = f"sum({rate(vllm.REJECTIONS)}) or vector(0)"
    return f"sum(({computed}) + {rate(vllm.OUTPUT_TOKENS)}) + {items_per_request:.3f} * ({refused})"
