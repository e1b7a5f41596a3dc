"""Argo CD's health checks in a real Lua. As in Argo CD, they have no libraries."""

import json

import pytest

from e2e.integration.recipes.pages import yaml_with
from e2e.testbed.process import run
from e2e.testbed.tools import tool
from warmline.api.base import GROUP


def as_lua(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}={as_lua(each)}" for key, each in value.items()) + "}"
    return "{" + ",".join(map(as_lua, value)) + "}" if isinstance(value, list) else json.dumps(value)


def reported(generation=2, **conditions):
    listed = [{"type": kind, "status": status, "message": f"of {kind}"} for kind, status in conditions.items()]
    return {"status": {"observedGeneration": generation, "conditions": listed}}


@pytest.mark.parametrize(
    ("kind", "body", "health"),
    [
        ("InferenceAutoscaler", {}, "Progressing Waiting"),
        ("InferenceAutoscaler", reported(1, Ready="False"), "Progressing Waiting"),
        ("InferenceAutoscaler", reported(Ready="True", ScalingLimited="False"), "Healthy of Ready"),
        ("InferenceAutoscaler", reported(Ready="Unknown"), "Healthy of Ready"),
        ("InferenceAutoscaler", reported(Ready="False"), "Degraded of Ready"),
        ("InferenceAutoscaler", reported(Ready="True", CountFollowed="False"), "Degraded of CountFollowed"),
        ("InferenceAutoscaler", reported(AbleToWake="False", Ready="True"), "Degraded of AbleToWake"),
        ("GPUBudget", reported(), "Progressing Waiting"),
        ("GPUBudget", reported(Ready="True", Sufficient="False"), "Healthy of Ready"),
        ("GPUBudget", reported(Ready="False"), "Degraded of Ready"),
    ],
)
def test_health_follows_the_conditions(kind, body, health):
    script = yaml_with("install.md", "customizations")["data"][f"resource.customizations.health.{GROUP}_{kind}"]
    names = f"{{ipairs=ipairs, obj={as_lua({'metadata': {'generation': 2}} | body)}}}"
    program = f"local health = load([[{script}]], 'health', 't', {names})() print(health.status..' '..health.message)"
    assert run([tool("lua"), "-"], stdin=program).stdout.startswith(health)
