"""A stand-in for a model on a GPU: it sleeps. The queue, the batcher and the metrics around it are Triton's own."""

import os
import time
from typing import Any

import triton_python_backend_utils as backend

ALPHA_S = float(os.environ["ALPHA_S"])
BETA_S = float(os.environ["BETA_S"])
LOAD_DELAY_S = float(os.environ["LOAD_DELAY_S"])


class TritonPythonModel:
    def initialize(self, _: dict[str, str]) -> None:
        time.sleep(LOAD_DELAY_S)

    def execute(self, requests: list[Any]) -> list[Any]:
        started = time.monotonic()
        # Each item carries a factor on the batch's time, so a client can slow every pod at once with no rollout.
        inputs = [backend.get_input_tensor_by_name(request, "SLOWDOWN").as_numpy() for request in requests]
        slowdown = max(float(items[0, 0]) for items in inputs)
        batch_s = slowdown * (ALPHA_S * sum(len(items) for items in inputs) + BETA_S)
        responses = [backend.InferenceResponse([backend.Tensor("ECHO", items)]) for items in inputs]
        time.sleep(max(0.0, started + batch_s - time.monotonic()))
        return responses
