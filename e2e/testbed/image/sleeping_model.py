"""A stand-in for a model on a GPU: it sleeps. The queue, the batcher and the metrics around it are Triton's own.

It answers 2 x INPUT + 1. Two parameters of a request steer it: `slowdown` is a factor on that batch's time, so a client
can slow every pod at once with no rollout, and `health` makes this one server slow or wrong until it is set again.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as backend

_ANSWERS = {
    "right": lambda items: 2 * items + 1,
    "wrong": lambda items: 2.1 * items + 1,
    "nan": lambda items: items * float("nan"),
}


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        parameters = json.loads(arguments["model_config"])["parameters"]
        settings = {name: value["string_value"] for name, value in parameters.items()}
        self._alpha_s, self._beta_s, self._knee_items, self._past_knee_s, self._gap_s, load_delay_s = (
            float(settings.get(name, 0))
            for name in ("alpha_s", "beta_s", "knee_items", "past_knee_s", "gap_s", "load_delay_s")
        )
        self._gap_model_name = settings.get("gap_model_name")
        self._is_padded = settings.get("padded") == "True"
        self._gap_caller = ThreadPoolExecutor(1)
        # A file, because each instance is a process of its own.
        self._health = Path(arguments["model_repository"]) / "health"
        time.sleep(load_delay_s)

    def execute(self, requests: list[Any]) -> list[Any]:
        started = time.monotonic()
        parameters = [json.loads(request.parameters()) for request in requests]
        for health in filter(None, (each.get("health") for each in parameters)):
            self._health.with_suffix(".new").write_text(health)
            self._health.with_suffix(".new").replace(self._health)
        own_slowdown, answers = self._health.read_text().split() if self._health.exists() else ("1", "right")
        slowdown = float(own_slowdown) * max(float(each.get("slowdown", 1)) for each in parameters)

        inputs = [backend.get_input_tensor_by_name(request, "INPUT").as_numpy() for request in requests]
        size = sum(len(items) for items in inputs)
        batch_s = slowdown * (self._alpha_s * size + self._beta_s + self._past_knee_s * max(0, size - self._knee_items))
        if self._is_padded:
            batch_s *= max(float(items.max()) for items in inputs)
        if self._gap_s:
            # From another thread, since the gap can start only when this batch has ended.
            self._gap_caller.submit(self._run_gap)
        outputs = [backend.Tensor("OUTPUT", _ANSWERS[answers](items)) for items in inputs]
        responses = [backend.InferenceResponse([output]) for output in outputs]
        time.sleep(max(0.0, started + batch_s - time.monotonic()))
        return responses

    def _run_gap(self) -> None:
        seconds = backend.Tensor("SECONDS", np.array([self._gap_s], np.float32))
        backend.InferenceRequest(model_name=self._gap_model_name, inputs=[seconds], requested_output_names=[]).exec()
