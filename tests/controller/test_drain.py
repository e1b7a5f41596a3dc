from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from tests.core.builders import Story
from tests.core.tokens.story import TokenStory
from warmline.controller.target.drain import OWN_DELETION_COST, check_drain, longest_request_s, steer_scale_down
from warmline.kube.client import PolicyRef
from warmline.kube.pods import DELETION_COST, read_pod
from warmline.kube.transport import KubeError
from warmline.servers.types import SERVER_TYPES

PROBE = {"readinessProbe": {"tcpSocket": {"port": 8000}}}
GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}


def record(spec=None, name="pod", cost=None, year=2026):
    metadata = {"uid": name, "name": name, "creationTimestamp": f"{year}-01-01T00:00:00Z"}
    annotations = {DELETION_COST: cost} if cost else None
    return read_pod({"metadata": metadata | {"annotations": annotations}, "spec": spec or {"containers": [{}]}})


def server(hook=None, grace_s=30):
    return {"containers": [PROBE | {"lifecycle": {"preStop": hook}}], "terminationGracePeriodSeconds": grace_s}


@pytest.mark.parametrize(
    ("spec", "latency_s", "reason"),
    [
        ({"containers": [{}]}, 1, "NoReadinessProbe"),
        ({"containers": [PROBE | {"name": "mesh"}, GPU]}, 1, "NoReadinessProbe"),
        ({"containers": [PROBE | {"name": "mesh"}, {"image": "tritonserver"}]}, 1, "NoReadinessProbe"),
        (server(), 1, "NoPreStopPause"),
        (server({"sleep": {"seconds": 0}}), 1, "NoPreStopPause"),
        (server({"sleep": {"seconds": 10}}), 1, "PodsDrain"),
        (server({"sleep": {"seconds": 30}}), 1, "GracePeriodTooShort"),
        (server({"sleep": {"seconds": 10}}), 15, "GracePeriodTooShort"),
        (server({"exec": {"command": ["/bin/sleep", "10"]}}), 1, "PodsDrain"),
        (server({"exec": {"command": ["sh", "-c", "touch /stop && sleep 1m"]}}), 1, "GracePeriodTooShort"),
        (server({"httpGet": {"path": "/drain", "port": 80}}), 1, "PodsDrain"),
        (server({"httpGet": {"path": "/drain", "port": 80}}, grace_s=0), 1, "GracePeriodTooShort"),
    ],
)
def test_a_pod_that_would_fail_requests_as_it_comes_or_goes_is_named(spec, latency_s, reason):
    assert check_drain([record(spec)], latency_s).reason == reason


@pytest.mark.parametrize(
    ("container", "pause_s", "advice"),
    [
        ({"command": ["vllm", "serve", "m"]}, 10, "--shutdown-timeout to 40"),
        ({"image": "vllm/vllm-openai:v0.18.0", "args": ["m"]}, 10, "--shutdown-timeout to 40"),
        ({"command": ["python", "-m", "vllm.entrypoints.openai.api_server"]}, 10, "--shutdown-timeout to 40"),
        ({"command": ["vllm", "serve", "--shutdown-timeout=30"]}, 10, "--shutdown-timeout to 40"),
        ({"command": ["vllm", "serve"], "args": ["--shutdown_timeout", "40"]}, 10, None),
        ({"command": ["sh", "-c", "exec vllm serve m --shutdown-timeout '60'"]}, 10, None),
        ({"command": ["vllm", "serve", "m"]}, 44, "no such flag, raise its lifecycle.preStop sleep to 45s"),
        ({"command": ["vllm", "serve", "m"]}, 45, None),
        ({"command": ["sh", "-c", 'exec vllm serve m "${FLAGS}"']}, 10, None),
        ({"command": ["vllm", "serve", "--shutdown-timeout=$(WAIT)"]}, 10, None),
        ({"command": ["vllm", "serve", "--config", "/etc/vllm.yaml"]}, 10, None),
        ({"image": "vllm/vllm-openai:v0.18.0", "command": ["/start.sh"]}, 10, None),
        ({"args": ["/opt/tritonserver/bin/tritonserver"]}, 10, "--exit-timeout-secs to 40"),
        ({"command": ["tritonserver", "--exit-timeout-secs=60"]}, 10, None),
        ({"command": ["/opt/tritonserver/start.sh"]}, 10, None),
    ],
)
def test_a_server_that_is_seen_to_abort_its_last_requests_is_named(container, pause_s, advice):
    spec = server({"sleep": {"seconds": pause_s}}, grace_s=600)
    spec["containers"][0] |= container
    finding = check_drain([record(spec)], 20)
    assert finding.reason == ("ShutdownTimeoutTooShort" if advice else "PodsDrain")
    assert advice is None or advice in finding.message


def test_the_newest_pod_counts_and_the_example_drains():
    example = yaml.safe_load_all((Path(__file__).parents[2] / "examples/triton-deployment.yaml").read_text())
    spec = next(each for each in example if each["kind"] == "Deployment")["spec"]["template"]["spec"]
    assert check_drain([record(spec, year=2027), record()], 0.2).status == "True"


class Patches(dict):
    refusal = None

    def set_deletion_cost(self, _, record, cost):
        self[record.pod.name] = cost
        if self.refusal:
            raise KubeError(self.refusal, "refused")


def steer(costs, desired, refusal=None):
    patches, pods = Patches(), [record(name=name, cost=cost) for name, cost in costs.items()]
    patches.refusal = refusal
    decision = replace(Story(4).run(1, 10)[0], desired_replicas=desired, removal_order=tuple(costs))
    steer_scale_down(patches, PolicyRef("ml", "p", "u"), pods, decision)
    return patches


def test_only_the_pods_that_go_are_marked_and_an_old_mark_is_taken_off():
    costs = {"a": None, "b": None, "c": None, "d": OWN_DELETION_COST}
    assert steer(costs, desired=2) == {"a": OWN_DELETION_COST, "b": OWN_DELETION_COST, "d": None}


def test_a_cost_that_someone_else_set_is_left_alone():
    assert steer({"a": "100", "b": None, "c": None, "d": "-5"}, desired=3) == {"b": OWN_DELETION_COST}


def test_no_pod_is_marked_when_only_pods_that_are_not_ready_go():
    assert steer(dict.fromkeys("abcd"), desired=5) == {}


def test_a_refusal_ends_the_marking_and_raises_nothing():
    assert list(steer(dict.fromkeys("abcd"), desired=1, refusal=403)) == ["a"]


@pytest.mark.parametrize(("output", "reason"), [(20, "PodsDrain"), (500, "GracePeriodTooShort")])
def test_an_slo_on_tokens_alone_does_not_hide_long_answers(output, reason):
    story = TokenStory(4)
    longest_s = longest_request_s(story.spec, story.run(6, 4, output=output)[-1])
    assert check_drain([record(server({"sleep": {"seconds": 5}}))], longest_s).reason == reason


def test_tritons_pods_are_said_to_drain_single_requests_and_not_sequences():
    pods = [record(server({"sleep": {"seconds": 10}}))]
    triton, vllm = (check_drain(pods, 1, SERVER_TYPES[name].drain_limit).message for name in ("triton", "vllm"))
    assert "time to finish single requests. Triton's metrics do not show open sequences" in triton
    assert vllm.endswith("time to finish")
