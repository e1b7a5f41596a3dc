"""A stand-in for the time that a server spends between batches, such as on sending responses.

The Python backend counts all of a model's `execute` as compute time, so the sleeping model cannot idle by itself. It
calls this model instead. Triton's rate limiter runs only one of the two at a time, and this one first.
"""

import time
from typing import Any

import triton_python_backend_utils as backend


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> None:
        time.sleep(sum(float(backend.get_input_tensor_by_name(each, "SECONDS").as_numpy()[0]) for each in requests))
        # Triton adds the time of a failed execution to no counter.
        raise backend.TritonModelException("The gap is over. This failure is intended.")
