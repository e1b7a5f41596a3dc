"""Sends the known inputs to one server, alone and in batches, and keeps what it answers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from warmline.tools.serving import inputs
from warmline.tools.serving.client import Tensors, Triton
from warmline.tools.serving.endpoint import RefusedError
from warmline.tools.serving.model import ServedModel

# Each reference's run is kept in memory, and the larger batches go to a server that may be in service.
_MAX_BATCH = 256


@dataclass(frozen=True, slots=True)
class Answer:
    # Which of the inputs it is to.
    case: int
    outputs: Tensors
    batch_size: int = 1


@dataclass
class Asked:
    answers: list[Answer] = field(default_factory=list)
    # Of the requests with one item.
    latencies_s: list[float] = field(default_factory=list)
    requests: int = 0
    size_bytes: int = 0
    # The server's words for each request that it failed, by the request's items.
    failures: list[tuple[int, str]] = field(default_factory=list)


def reference_sizes(model: ServedModel, items: Sequence[Tensors]) -> list[int]:
    """A replica's batcher may put a request in a batch of any size, and each size may run other kernels."""
    return inputs.doubling_sizes(min(inputs.largest_batch(model, items), _MAX_BATCH))[1:]


def replica_sizes(sizes: Sequence[int], items: Sequence[Tensors]) -> list[int]:
    """One of the reference's sizes, which holds all of the inputs if any does."""
    return [next((size for size in sizes if size >= len(items)), sizes[-1])] if sizes else []


def ask(
    triton: Triton,
    model: ServedModel,
    items: Sequence[Tensors],
    repeats: int,
    batch_sizes: Sequence[int],
    watch: Callable[[Asked], None],
) -> Asked:
    """`watch` is called before each request, and may raise to end the work."""
    asked = Asked()
    for size in [1] * repeats + list(batch_sizes):
        for cases in _batches(items, size):
            watch(asked)
            asked.requests += 1
            try:
                reply = triton.infer(model.name, model.version, inputs.join(model, [items[case] for case in cases]))
            except RefusedError as error:
                asked.failures.append((size, str(error)))
                continue
            if size == 1:
                asked.latencies_s.append(reply.latency_s)
            # The first of each input: the others only fill the batch.
            for at, case in enumerate(dict.fromkeys(cases)):
                asked.answers.append(Answer(case, _item_of(reply.outputs, at, size, model), size))
                asked.size_bytes += inputs.size_bytes(asked.answers[-1].outputs)
    return asked


def _batches(items: Sequence[Tensors], size: int) -> Iterator[list[int]]:
    by_form = defaultdict(list)
    for case, item in enumerate(items):
        by_form[inputs.form(item)].append(case)
    for same in by_form.values():
        for start in range(0, len(same), size):
            part = same[start : start + size]
            yield [part[at % len(part)] for at in range(size)]


def _item_of(outputs: Tensors, at: int, size: int, model: ServedModel) -> Tensors:
    """An output without one row for each item is kept whole, and so is seen to have the wrong shape."""
    return {
        name: data[at, ...].copy() if model.takes_batches and data.shape[:1] == (size,) else data
        for name, data in outputs.items()
    }
