"""Triton's own counters for a model, and what they tell about who answers."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from warmline.tools.serving.client import Triton
from warmline.tools.serving.endpoint import RefusedError, ServingError
from warmline.tools.serving.model import ServedModel

STAGES = ("queue", "compute_input", "compute_infer", "compute_output")
_FRESH_CONNECTIONS = 8


class SeveralServersError(ServingError):
    def __init__(self) -> None:
        super().__init__(
            "its counters do not follow the requests sent, so a load balancer spreads them over several servers, or "
            "the server restarted; give one server's own address, or deployment/NAME"
        )


@dataclass(frozen=True, slots=True)
class Counters:
    requests: int
    cache_hits: int
    # Summed over requests: each of STAGES, and "success" for their whole time in the server.
    stage_ns: Counter[str]
    # By batch size. A batch's time is its input, compute and output.
    batches: Counter[int]
    batch_ns: Counter[int]

    def since(self, earlier: "Counters") -> "Counters":
        if self.requests < earlier.requests or not self.batches >= earlier.batches:
            raise SeveralServersError
        return Counters(
            self.requests - earlier.requests,
            self.cache_hits - earlier.cache_hits,
            self.stage_ns - earlier.stage_ns,
            self.batches - earlier.batches,
            self.batch_ns - earlier.batch_ns,
        )


def read_counters(triton: Triton, model: ServedModel) -> Counters:
    try:
        [found] = triton.statistics(model.name, model.version)
    except (RefusedError, ValueError) as error:
        raise RefusedError(f"it gives no statistics for the model ({error})") from None
    requests = found.inference_stats
    return Counters(
        requests.success.count,
        requests.cache_hit.count,
        Counter({stage: getattr(requests, stage).ns for stage in (*STAGES, "success")}),
        Counter({each.batch_size: each.compute_infer.count for each in found.batch_stats}),
        Counter({each.batch_size: _whole_ns(each) for each in found.batch_stats}),
    )


def batches_by_model(triton: Triton) -> Counter[str]:
    batches: Counter[str] = Counter()
    for each in triton.statistics():
        batches[each.name] += each.execution_count
    return batches


def leads_to_several(triton: Triton, model: ServedModel) -> bool:
    """Whether new connections reach other servers. Call it after a request, so that no other has the same counters."""
    # Statistics can be closed to clients.
    with suppress(ServingError):
        counters = read_counters(triton, model)
        for _ in range(_FRESH_CONNECTIONS):
            with Triton(triton.endpoint, triton.access) as fresh:
                readings = (counters, read_counters(fresh, model), counters := read_counters(triton, model))
            # One server's time in requests never falls.
            times_ns = [each.stage_ns["success"] for each in readings]
            if times_ns != sorted(times_ns):
                return True
    return False


def _whole_ns(batch: Any) -> int:
    return int(batch.compute_input.ns + batch.compute_infer.ns + batch.compute_output.ns)
