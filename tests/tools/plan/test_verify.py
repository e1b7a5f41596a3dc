"""`plan --verify` on a stand-in server. A sleep is never short, so a miss is certain on any machine."""

import numpy as np
import pytest

from tests.tools.serving.engine import stand_in_engine
from warmline.errors import InputError
from warmline.sim.llm.model import Objectives
from warmline.sim.trace import Sizes
from warmline.tools.plan.steady import Load
from warmline.tools.plan.verify import Verification, verify
from warmline.tools.report.answer import Answer
from warmline.tools.report.text import as_text
from warmline.tools.serving.endpoint import Access, parse_endpoint
from warmline.tools.serving.load import LoadRun
from warmline.tools.serving.server import Server, Target


def verified(objectives, rate_rps=400, *, client_kept_up=True, **server):
    said = []
    with stand_in_engine(**server) as (address, answered), pytest.MonkeyPatch.context() as patch:
        patch.setattr(LoadRun, "client_kept_up", lambda *_: client_kept_up)
        target = Target(Server(address, parse_endpoint(address), Access()))
        asked = Verification(target, 0.5, lambda line: said.append((line, len(answered))))
        sizes = Sizes(np.array([20, 30]), np.array([3, 4]))
        plan, load = Answer("10 replicas hold.", figures={"replicas": 10}), Load(rate_rps)
        answer = verify(
            plan, asked, load=load, replicas=10, percentile=99, predicted=0.995, objectives=objectives, sizes=sizes
        )
    return answer, said, answered


def test_one_replica_gets_its_share_after_the_load_was_stated():
    answer, [(line, answered_before)], answered = verified(Objectives(first_token_s=30))
    assert "40 req/s for 550ms, which is 22 requests" in line
    assert (answered_before, len(answered)) == (1, 23)
    assert {(len(each["prompt"].split()), each["max_tokens"]) for each in answered[1:]} == {(20, 3), (30, 4)}
    assert answer.holds
    assert answer.headline.startswith("The plan holds: at 40 req/s")
    assert (answer.figures["replicas"], answer.figures["verified"]["attainment"]) == (10, 1)
    assert "few requests for p99" in as_text(answer)


def test_one_missed_objective_fails_the_plan():
    answer, *_ = verified(Objectives(first_token_s=30, latency_s=0.02), token_s=0.01)
    assert not answer.holds
    assert answer.headline.startswith("The plan does not hold")
    assert [each["attainment"] for each in answer.figures["verified"]["objectives"]] == [1, 0]


def test_a_request_that_fails_is_a_miss():
    answer, *_ = verified(Objectives(per_output_token_s=30), fails=lambda before: before >= 18)
    assert (answer.holds, answer.figures["verified"]["failed"]) == (False, 5)
    assert "HTTP 503" in as_text(answer)


def test_the_server_is_not_blamed_for_a_slow_client():
    answer, *_ = verified(Objectives(latency_s=0.001), client_kept_up=False)
    assert not answer.holds
    assert answer.headline.startswith("The plan could not be verified")


@pytest.mark.parametrize(("rate_rps", "cause"), [(1e6, "this client sends at most"), (0.1, "no request is due")])
def test_a_load_that_cannot_be_sent_is_refused(rate_rps, cause):
    with pytest.raises(InputError, match=cause):
        verified(Objectives(latency_s=1), rate_rps)
