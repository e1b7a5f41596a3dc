"""Whatever the signals say, the decision stays within its promises."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.builders import KNOWN, Story, pod
from warmline.api.status import Status
from warmline.controller.outcome import Decided
from warmline.controller.policy import Policy
from warmline.controller.status import build_status
from warmline.core.observation import PodLoad
from warmline.kube.client import PolicyRef

amounts = st.sampled_from([0, 1, 2, 7.5, 150, 4000, 1e9])
times = st.sampled_from([0, 1e-6, 0.001, 0.4, 0.5, 3, 1e4])
readings = st.fixed_dictionaries(
    dict.fromkeys(("requests", "items", "failures", "batches", "pending"), amounts)
    | dict.fromkeys(("mean_latency_s", "mean_queue_s", "mean_compute_s", "other_busy_share"), times)
    | {"pending_growth": st.sampled_from([-100, 0, 100, float("nan")])}
    | {
        "latency_quantiles": st.sampled_from(
            [(), ((0.5, 1.0),), ((0.5, 1e-6), (0.99, 1e-6)), ((0.5, 1.0), (0.999, 9.0))]
        )
    }
)
stretches = st.tuples(readings, st.integers(1, 9), st.sampled_from([0, 0, 0, -500, 1e6]))


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(stretches, min_size=1, max_size=5), st.sampled_from([None, KNOWN, {"instances": 3}]))
def test_the_count_stays_in_bounds_and_the_status_stays_finite(script, profile):
    story = Story(5, profile=profile, minWarmReplicas=2, maxReplicas=30)
    policy = Policy(PolicyRef("a", "b", "c"), 1, story.spec, Status())
    for reading, ticks, jump_s in script:
        story.now_s += jump_s
        for _ in range(ticks):
            decision = story.see([pod(n, PodLoad(story.now_s, story.now_s + 15, **reading)) for n in range(3)])
            assert 2 <= decision.desired_replicas <= 30
            assert decision.doubt is None or decision.desired_replicas >= decision.current_replicas
            json.dumps(build_status(policy, Decided(decision), Status(), 0).model_dump(mode="json"), allow_nan=False)
