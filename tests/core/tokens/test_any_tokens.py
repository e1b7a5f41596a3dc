"""Whatever a language model's counters say, the decision stays within its promises."""

import json

from hypothesis import given
from hypothesis import strategies as st

from tests.controller.test_saved_state import save
from tests.core.test_any_input import amounts, figures, longest, seeded, times, wild
from tests.core.tokens.story import TokenStory
from warmline.api.status import Status
from warmline.controller.outcome import Decided
from warmline.controller.policy import Policy
from warmline.controller.report.status import build_status
from warmline.core.memory import remember
from warmline.core.token_load import Histogram
from warmline.kube.client import PolicyRef
from warmline.saved.codec import unpack

histograms = st.none() | st.sampled_from(
    [
        Histogram(0, 0),
        Histogram(1e9, 1e-300),
        Histogram(5, 1e4),
        Histogram(100, 1, (1e-6,), (0,)),
        Histogram(100, 1, (1, 9e3), (100, 100)),
        Histogram(0, 0, (1,), (0,)),
        Histogram(1, 1, (2, 1), (5,)),
    ]
)
token_figures = (
    dict.fromkeys(("prompt_tokens", "output_tokens", "running"), st.none() | amounts)
    | dict.fromkeys(("mean_token_gap_s", "mean_prefill_s", "kv_cache_share"), st.none() | times)
    | dict.fromkeys(("first_token", "per_output_token", "end_to_end"), histograms)
    | {"preemptions": amounts}
)
changes = st.one_of(
    st.just({}),
    st.fixed_dictionaries({}, optional=token_figures),
    st.fixed_dictionaries({}, optional=token_figures | figures),
    st.dictionaries(st.sampled_from(["prompt_tokens", "mean_token_gap_s", "kv_cache_share", "preemptions"]), wild),
)
scripts = st.lists(
    st.tuples(
        st.integers(1, 8),
        st.sampled_from([0, 0.1, 8, 40]),
        changes,
        st.sampled_from("aab"),
        st.sampled_from([0, 0, 0, -500, 1e6]),
    ),
    min_size=1,
    max_size=5,
)
slos = st.sampled_from(
    [{"timeToFirstToken": "2s"}, {"timePerOutputToken": "1ms"}, {"latency": "1h", "timeToFirstToken": "1ms"}]
)


@seeded(200)
@given(slos, scripts)
def test_no_input_raises_or_spoils_the_status_or_the_saved_state(slo, script):
    story = TokenStory(3, **slo)
    owner = Policy(PolicyRef("a", "b", "c"), 1, story.spec, Status())
    for ticks, requests_per_s, fields, story.template, jump_s in script:
        story.now_s += jump_s
        for decision in story.run(ticks, requests_per_s, count=3, **fields):
            assert 1 <= decision.desired_replicas <= 100
            assert decision.signal_problem is None or decision.desired_replicas >= decision.current_replicas
        json.dumps(build_status(owner, Decided(decision), Status(), 0).model_dump(mode="json"), allow_nan=False)
    assert unpack(save(story.spec, story.state)).memory == remember(story.state)
    assert longest(story.state) <= 64
