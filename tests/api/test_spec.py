from pathlib import Path

import pytest
import yaml
from pydantic import ValidationError

from tests.api.policies import BAD, GOOD, spec
from warmline.api.rules import PolicyModel
from warmline.api.spec import Mode, Spec

ROOT = Path(__file__).parents[2]


def test_the_five_line_policy_gets_its_defaults():
    policy = Spec.model_validate(yaml.safe_load((ROOT / "examples/policy.yaml").read_text())["spec"])
    assert (policy.slo.latency_s, policy.slo.window_s, policy.mode) == (0.2, 86_400, Mode.ACTIVE)


@pytest.mark.parametrize("case", GOOD)
def test_a_good_policy_is_read_and_survives_being_written(case):
    written = Spec.model_validate(GOOD[case]).model_dump(mode="json")
    assert Spec.model_validate(written).model_dump(mode="json") == written


@pytest.mark.parametrize("case", BAD)
def test_a_bad_policy_is_refused_by_field(case):
    policy, path, words = BAD[case]
    with pytest.raises(ValidationError) as refusal:
        Spec.model_validate(policy)
    [error] = refusal.value.errors()
    assert ".".join(map(str, error["loc"])).replace(".0", "[0]") == path
    assert words in error["msg"]


def test_every_broken_rule_is_named():
    with pytest.raises(ValidationError, match=r"minWarmReplicas must .*; fallbackReplicas must"):
        Spec.model_validate(spec(minWarmReplicas=21, fallbackReplicas=21))


# A budget's rules have their own bad cases, and its models are here only if another test has imported them.
MODELS = [model for model in PolicyModel.__subclasses__() if model.__module__ != "warmline.api.budget"]


@pytest.mark.parametrize("message", [rule.message for model in MODELS for rule in model.rules])
def test_every_rule_has_a_bad_policy_to_try_on_the_api_server(message):
    assert any(words and words in message for _, _, words in BAD.values())
