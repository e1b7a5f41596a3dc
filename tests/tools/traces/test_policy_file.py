from pathlib import Path
from textwrap import indent

import pytest

from warmline.errors import InputError
from warmline.tools.policy_file import read_policy

EXAMPLES = Path(__file__).parents[3] / "examples"
POLICY = """\
apiVersion: autoscaling.warmline.dev/v1alpha1
kind: InferenceAutoscaler
metadata: {name: detector}
spec:
  scaleTargetRef: {kind: Deployment, name: detector}
  server: {type: triton, model: detector}
  slo:
    latency: 200ms
  maxReplicas: 20
"""


@pytest.fixture
def policy_of(tmp_path):
    def policy_of(text, name=None, encoding="utf-8"):
        (path := tmp_path / "policy.yaml").write_bytes(text.encode(encoding))
        return read_policy(path, name)

    return policy_of


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (POLICY, "utf-8-sig"),
        (POLICY.replace("\n", "\r\n"), "utf-16"),
        (f"---\nkind: Service\n---\n---\n{POLICY}---\n", "utf-8"),
        (f"kind: List\nitems:\n-\n{indent(POLICY, '  ')}  status: {{}}\n", "utf-8"),
    ],
)
def test_the_policy_is_found(policy_of, text, encoding):
    policy = policy_of(text, encoding=encoding)
    assert (policy.name, policy.spec.slo.latency_s, policy.spec.max_replicas) == ("detector", 0.2, 20)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("policy*.yaml")), ids=lambda path: path.name)
def test_an_example_is_read(path):
    assert f"type: {read_policy(path).spec.server.type}" in path.read_text()


def test_one_of_several_policies_is_chosen_by_name(policy_of):
    both = f"{POLICY}---\n{POLICY.replace('detector', 'ranker')}"
    with pytest.raises(InputError, match="'detector', 'ranker' with --policy-name"):
        policy_of(both)
    assert policy_of(both, "ranker").spec.server.model == "ranker"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "no document has `kind: InferenceAutoscaler`"),
        (POLICY.replace("v1alpha1", "v2"), "line 1: apiVersion must be"),
        (POLICY.replace("200ms", "200"), "line 8: spec.slo.latency: 200 is not a duration"),
        (POLICY.replace("latency", "latency_s"), "line 8: spec.slo.latency_s: there is no such field"),
        (POLICY.replace("maxReplicas", "maxReplica"), "did you mean maxReplicas?"),
        (POLICY.replace("  maxReplicas: 20\n", ""), "line 4: spec.maxReplicas: must be set"),
        (POLICY + "  maxReplicas: 2\n", "line 10: not valid YAML: 'maxReplicas' is set twice"),
        (POLICY + "  minWarmReplicas: 21\n", "must not be above maxReplicas"),
        (POLICY.replace("    latency", "\tlatency"), "spaces, not tabs"),
        (POLICY.replace("spec:", "specs:"), "needs a `spec`"),
    ],
)
def test_a_fault_is_named(policy_of, text, said):
    with pytest.raises(InputError) as caught:
        policy_of(text)
    assert said in str(caught.value)
