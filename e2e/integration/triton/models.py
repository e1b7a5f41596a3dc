"""Small models for a real Triton, each with one trait that a client must cope with."""

from pathlib import Path

from e2e.testbed.local_triton import add_model, add_sleeping_model
from e2e.testbed.model import Model

# The delay is many times a batch's own time, and must not be taken for it.
DETECTOR = Model("detector", alpha_s=0.002, beta_s=0.004, max_batch_size=4)
DELAYED = Model("delayed", alpha_s=0.001, beta_s=0.001, max_batch_size=2, max_queue_delay_s=0.1)
DATATYPES = "BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 FP16 FP32 FP64 STRING".split()  # noqa: SIM905

_ECHO = """
import triton_python_backend_utils as backend

class TritonPythonModel:
    def execute(self, requests):
        return [self.answer({each.name(): each.as_numpy() for each in request.inputs()}) for request in requests]

    def answer(self, inputs):
        if len(inputs.get("IN_FEW", ())) > 2:
            return backend.InferenceResponse(error=backend.TritonError("out of memory"))
        return backend.InferenceResponse([backend.Tensor("OUT" + name[2:], data) for name, data in inputs.items()])
"""


# Real arithmetic, whose last digits depend on the batch.
_NETWORK = """
import numpy as np
import triton_python_backend_utils as backend

WEIGHTS = np.random.default_rng(0).normal(0, 0.2, (8, 128, 128)).astype(np.float32)

class TritonPythonModel:
    def execute(self, requests):
        parts = [backend.get_input_tensor_by_name(request, "IN").as_numpy() for request in requests]
        values = np.concatenate(parts)
        for layer in WEIGHTS:
            values = np.tanh(values @ layer)
        rows = np.split(values, np.cumsum([len(part) for part in parts])[:-1])
        return [backend.InferenceResponse([backend.Tensor("OUT", each)]) for each in rows]
"""


def _add_network(repository: Path) -> None:
    tensors = "data_type: TYPE_FP32 dims: 128"
    config = f'backend: "python" max_batch_size: 16 input {{ name: "IN" {tensors} }} output {{ name: "OUT" {tensors} }}'
    config += " instance_group { kind: KIND_CPU } dynamic_batching {}"
    add_model(repository, "network", config, _NETWORK)


def _echo(repository: Path, name: str, tensors: dict[str, str], config: str) -> None:
    """Gives back each IN_name as OUT_name."""
    for suffix, fields in tensors.items():
        config += f'\ninput {{ name: "IN_{suffix}" {fields} }}'
        config += f'\noutput {{ name: "OUT_{suffix}" {fields.replace("optional: true", "")} }}'
    add_model(repository, name, f'backend: "python" instance_group {{ kind: KIND_CPU }}\n{config}', _ECHO)


def _step(model: str, source: str, target: str) -> str:
    maps = f'input_map {{ key: "INPUT" value: "{source}" }} output_map {{ key: "OUTPUT" value: "{target}" }}'
    return f'step {{ model_name: "{model}" model_version: -1 {maps} }}'


def add_all(repository: Path) -> None:
    add_sleeping_model(repository, DETECTOR)
    add_sleeping_model(repository, DELAYED)
    _add_network(repository)
    floats = "data_type: TYPE_FP32 dims: 1"
    add_model(
        repository,
        "pipeline",
        f'platform: "ensemble" max_batch_size: 2 input {{ name: "IN" {floats} }} output {{ name: "OUT" {floats} }}'
        f"ensemble_scheduling {{ {_step('delayed', 'IN', 'BETWEEN')} {_step('detector', 'BETWEEN', 'OUT')} }}",
    )
    every = {name: f"data_type: TYPE_{name} dims: [2, 3]" for name in DATATYPES}
    odd = {"TEXT": "data_type: TYPE_INT64 dims: -1", "HINT": f"{floats} optional: true"}
    _echo(repository, "every_type", every | odd, "max_batch_size: 2 dynamic_batching {}")
    _echo(repository, "unbatched", {"X": "data_type: TYPE_FP32 dims: [3, 2]"}, "response_cache { enable: true }")
    _echo(repository, "small_memory", {"FEW": floats}, "max_batch_size: 8 dynamic_batching {}")
    _echo(repository, "streaming", {"X": floats}, "model_transaction_policy { decoupled: true }")
    _echo(repository, "stateful", {"X": floats}, "max_batch_size: 1 sequence_batching {}")
    add_model(repository, "broken", 'backend: "missing"')
