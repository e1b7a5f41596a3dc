import pytest
import yaml

from warmline.api.spec import ScaleTargetRef
from warmline.core.observation import PodLoad
from warmline.core.token_load import Histogram, TokenLoad
from warmline.kube.cluster import RunningWorkload
from warmline.kube.incumbents import Incumbent
from warmline.kube.manifest import Manifest, read_manifest
from warmline.tools.init.findings import InCluster, Wishes
from warmline.tools.init.latency import Latency, present_latency
from warmline.tools.init.proposal import propose, schedule_of, spec_of
from warmline.tools.init.text import _inline

CRON = {"timezone": "Europe/Berlin", "start": "0 8 * * 1-5", "end": "30 18 * * 1-5", "desiredReplicas": "5"}


def workload(image, *args, **metadata):
    containers = [{"name": "proxy", "image": "envoy"}, {"name": "server", "image": image, "args": list(args)}]
    return {"metadata": metadata, "spec": {"template": {"spec": {"containers": containers}}}}


@pytest.mark.parametrize(
    ("body", "server"),
    [
        (workload("vllm/vllm-openai:v0.9", "--model", "org/m", "--served-model-name", "chat", "b"), ("vllm", "chat")),
        (workload("vllm/vllm-openai", "--model=org/m", "--model-impl", "auto"), ("vllm", "org/m")),
        (workload("vllm/vllm-openai", "-c", 'vllm serve "org/m" --port 8000'), ("vllm", "org/m")),
        (workload("vllm/vllm-openai", "--model", "$(MODEL)"), ("vllm", None)),
        (workload("vllm/vllm-openai", "--model", "/models/$(MODEL)"), ("vllm", None)),
        (workload("nvidia/tritonserver:25.01-py3", "--load-model=*"), ("triton", None)),
        (workload("nvidia/tritonserver:25.01-trtllm-python-py3"), ("tensorrt-llm", None)),
        (workload("vllm/router"), (None, None)),
        ({"metadata": {}, "spec": {"template": 7}}, (None, None)),
    ],
)
def test_the_server_is_told_from_its_container(body, server):
    manifest = read_manifest(body)
    assert (manifest.server_type, manifest.model) == server


def test_flux_is_named_before_the_helm_that_it_drives():
    marks = {"labels": {"helm.toolkit.fluxcd.io/name": "a"}, "annotations": {"meta.helm.sh/release-name": "a"}}
    assert read_manifest(workload("triton", **marks)).manager == "Flux"


def summarised(*samples):
    return [
        PodLoad(0, 15, requests=count, mean_latency_s=mean_s, latency_quantiles=((0.5, p99_s / 2), (0.99, p99_s)))
        for count, mean_s, p99_s in samples
    ]


def test_the_tail_is_that_of_all_pods_requests_together():
    loads = summarised((900, 0.1, 0.2), (100, 5.0, 10.0))
    # Half of the slow pod's requests, so 5% of all, took over 5 s.
    assert present_latency(loads, 95) == {"latency": Latency(pytest.approx(0.59), pytest.approx(5, rel=0.001), 95)}
    assert present_latency(loads, 99.9)["latency"].tail_s is None
    assert present_latency([PodLoad(0, 15)], 99) == {}


@pytest.mark.parametrize("sample", [(2, 4.43, 4.0), (2, 4.43, 5.0), (500, 4.43, 4.0)])
def test_a_summary_of_few_requests_or_below_the_mean_gives_no_percentile(sample):
    assert present_latency(summarised(sample), 99) == {"latency": Latency(4.43)}


def test_a_histogram_s_guess_is_one_of_its_bounds():
    times = Histogram(100, 20.0, (0.1, 0.5, 0.75, 2.5), (50, 100, 100, 100))
    (seen,) = present_latency([PodLoad(0, 15, tokens=TokenLoad(first_token=times))] * 2, 90).values()
    assert (seen.mean_s, seen.tail_s, seen.guess_s) == pytest.approx((0.2, 0.42, 0.75))
    assert seen.bucket_s == (0.1, 0.5)


@pytest.mark.parametrize(("mean_s", "guess_s"), [(0, 0.001), (0.1, 0.3), (0.101, 0.4), (0.3, 1), (1e9, 3600)])
def test_a_guess_is_round_and_one_that_a_policy_takes(mean_s, guess_s):
    assert Latency(mean_s).guess_s == guess_s


@pytest.mark.parametrize("name", ["no", "Y", "1e3", "007", "a: b", "a\n", "x #y", "[", "\u2028", "模型", "1m", "null"])
def test_a_name_stays_text(name):
    assert yaml.safe_load(f"[{_inline(name)}]") == [name]
    assert _inline(name).startswith('"') or name == "1m"


@pytest.mark.parametrize(
    ("change", "duration"),
    [
        ({}, "10h30m"),
        ({"start": "0 22 * * *", "end": "0 6 * * *"}, "8h"),
        ({"start": "0 6 ? * MON", "end": "0 20 ? * FRI"}, "110h"),
        ({"start": "30 * * * *", "end": "45 * * * *"}, "15m"),
        # Friday night's window lasts until Monday.
        ({"start": "0 22 * * 1-5", "end": "0 6 * * 1-5"}, None),
        ({"start": "30 * * * *", "end": "45 * * 1-11 *"}, None),
        ({"start": "0 0 1 * *", "end": "0 0 15 * *"}, None),
        ({"start": "@daily"}, None),
        ({"end": "0 0 30 2 *"}, None),
        ({"timezone": "Mars/Olympus"}, None),
        ({"desiredReplicas": "0"}, None),
    ],
)
def test_a_cron_trigger_becomes_a_schedule_only_if_that_says_the_same(change, duration):
    schedule = schedule_of(CRON | change, 4)
    assert (schedule and (schedule["duration"], schedule["minWarmReplicas"])) == (duration and (duration, 4))


@pytest.mark.parametrize(
    ("others", "least", "notes"),
    [
        ([], 0, []),
        ([{"type": "prometheus"}], 1, ["One replica stays warm"]),
        ([{"type": "cron"}], 1, ["No schedule matches 1 ", "One replica stays warm"]),
    ],
)
def test_a_minimum_of_zero_is_kept_only_where_the_schedules_do_all_the_waking(others, least, notes):
    old = Incumbent("ScaledObject", "old", 0, 9, triggers=({"type": "cron", "metadata": CRON}, *others))
    running = RunningWorkload("shop", ScaleTargetRef(kind="Deployment", name="detector"), 2, ())
    proposal = propose(InCluster(running, Manifest(), [old]), None, Wishes({}), 0.0)
    spec = spec_of(proposal.values)
    assert (spec["minWarmReplicas"], len(spec["schedules"])) == (least, 1)
    assert [note[:22] for note in proposal.notes] == notes
