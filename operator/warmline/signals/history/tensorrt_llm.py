"""TensorRT-LLM's past demand: tokens where the release counts them, and otherwise requests."""

from warmline.api.spec import Server
from warmline.servers.tensorrt_llm import OUTPUT_LENGTH, PROMPT_LENGTH, REQUESTS
from warmline.servers.triton import ERROR_REASON, FAILURE, SUCCESS
from warmline.signals.history.scope import NarrowScope


def own_models(scope: NarrowScope, server: Server) -> NarrowScope:
    # The engine's model has a name of its own, which the policy need not give.
    return scope


def presence_query(scope: NarrowScope, server: Server) -> str:
    return f"count({scope.where('model', '=', server.model).select(SUCCESS)})"


def demand_query(scope: NarrowScope, server: Server, window_s: int, items_per_request: float) -> str:
    pod, called = scope.pod_label, scope.where("model", "=", server.model)

    def rate(metric: str, of: NarrowScope = scope) -> str:
        # The max drops copies, from an HA pair or a second scrape job.
        return (
            f"sum by({pod},model)(max by({pod},model,version,gpu_uuid,reason)(rate({of.select(metric)}[{window_s}s])))"
        )

    def engines(of: NarrowScope) -> str:
        return of.where("request_type", "=", "active").select(REQUESTS)

    # The model that is called if it holds an engine, and otherwise the engine on the pods that have that model.
    own = f"({engines(called)} or on({pod}) ({engines(scope)} and on({pod}) {called.select(SUCCESS)}))"
    tokens = f"{rate(f'{PROMPT_LENGTH}_sum')} + {rate(f'{OUTPUT_LENGTH}_sum')}"
    work = f"sum(({tokens} or {items_per_request:.3f} * {rate(SUCCESS)}) and on({pod},model) {own})"
    refused = rate(FAILURE, called.where("reason", "!=", ERROR_REASON))
    return f"{work} + ({items_per_request:.3f} * sum({refused}) or vector(0))"
