"""Synthetic counters of pods that batch as `site.PROFILE` says, under loads that a test changes as it goes."""

from collections import Counter

ALPHA_S, BETA_S, MAX_BATCH = 0.025, 0.1, 4
MOST_REQUESTS_PER_S = MAX_BATCH / (ALPHA_S * MAX_BATCH + BETA_S)
# Requests a second for one pod.
LIGHT, OVERLOAD = 1, 40


class Load:
    def __init__(self):
        self._pods = {}

    def set(self, namespace, pod, requests_per_s, model="detector"):
        self._pods.setdefault((namespace, pod, model), _Pod()).requests_per_s = requests_per_s

    def remove(self, namespace):
        for key in [key for key in list(self._pods) if key[0] == namespace]:
            del self._pods[key]

    def lines(self, age_s):
        for (namespace, name, model), pod in list(self._pods.items()):
            labels = {"namespace": namespace, "pod": name, "model": model, "version": "1"}
            for metric, value in pod.advance(age_s).items():
                yield f"nv_inference_{metric}", labels, value


class _Pod:
    requests_per_s = 0

    def __init__(self):
        self._age_s = None
        self._values = Counter()

    def advance(self, age_s):
        elapsed_s, self._age_s = age_s - (self._age_s or age_s), age_s
        waiting = self._values["pending_request_count"] + self.requests_per_s * elapsed_s
        served = min(waiting, MOST_REQUESTS_PER_S * elapsed_s)
        rate = served / elapsed_s if elapsed_s else 0
        # A batch is what arrived while the one before it ran.
        batch = max(1, rate * BETA_S / (1 - rate * ALPHA_S))
        compute_s = ALPHA_S * batch + BETA_S
        queue_s = compute_s / 2 * min(1, rate * compute_s) + (waiting - served) / MOST_REQUESTS_PER_S
        self._values["pending_request_count"] = waiting - served
        self._values.update(
            request_success=served,
            count=served,
            exec_count=served / batch,
            request_duration_us=served * (queue_s + compute_s) * 1e6,
            queue_duration_us=served * queue_s * 1e6,
            compute_infer_duration_us=served * compute_s * 1e6,
        )
        return self._values
