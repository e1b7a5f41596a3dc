"""Builders that let a test state only what differs."""

from dataclasses import replace

from warmline.api.spec import Spec
from warmline.core.decide import State, decide
from warmline.core.observation import Observation, Pod, PodLoad, PodStart

TICK_S = 15.0
# A replica of this profile holds 15.5 requests a second within the default SLO.
KNOWN = {"alpha": "25ms", "beta": "400ms", "maxBatchSize": 16, "instances": 1, "fixed": True}


def policy(latency="1.6s", **fields):
    return Spec.model_validate(
        {
            "scaleTargetRef": {"kind": "Deployment", "name": "detector"},
            "server": {"type": "triton", "model": "detector"},
            "slo": {"latency": latency},
            "maxReplicas": 100,
        }
        | fields
    )


def load(requests_per_s, end_s, **fields):
    """One tick of a healthy pod of the known profile."""
    batch = max(1.0, min(16.0, 0.4 * requests_per_s / max(0.01, 1 - 0.025 * requests_per_s)))
    compute_s = 0.025 * min(16.0, batch + (batch > 1)) + 0.4
    queue_s = min(1.0, 0.425 * requests_per_s) * (0.025 * batch + 0.4) / 2
    requests = requests_per_s * TICK_S
    usual = PodLoad(
        end_s - TICK_S, end_s, requests, requests, 0, requests / batch, compute_s + queue_s, queue_s, compute_s, 0
    )
    return replace(usual, **fields)


def pod(name, pod_load=None, *, created_s=-1000.0, start_s=120.0, ready=True, template="first", activity=None):
    start = PodStart(created_s, created_s + 1, created_s + 10, created_s + start_s if ready else None)
    return Pod(str(name), f"pod-{name}", template, start, pod_load, activity)


class Story:
    """Feeds observations to the decision tick by tick. The target takes each count at once, and its pods are Ready."""

    def __init__(self, replicas, **fields):
        self.spec = policy(**({"profile": KNOWN} | fields))
        self.replicas = replicas
        self.state = State()
        self.now_s = 0.0
        # Further fields of each observation.
        self.told = {}

    def see(self, pods, signal_problem=None):
        self.now_s += TICK_S
        observation = Observation(self.replicas, tuple(pods), TICK_S, signal_problem, **self.told)
        decision, self.state = decide(self.spec, self.state, observation, self.now_s)
        if self.spec.mode == "Active":
            self.replicas = decision.desired_replicas
        return decision

    def pods(self, requests_per_s, count=None, activity=None, **fields):
        count = count or self.replicas
        each = load(requests_per_s / count, self.now_s + TICK_S, **fields)
        return [pod(number, each, activity=activity) for number in range(count)]

    def run(self, ticks, requests_per_s, **fields):
        return [self.see(self.pods(requests_per_s, **fields)) for _ in range(ticks)]


def counts(decisions):
    return [decision.desired_replicas for decision in decisions]
