"""From a real Triton's profile to a plan, and from the plan back to that Triton under load."""

import json

import numpy as np
import pytest
from tritonclient.http import InferenceServerClient

from e2e.integration.triton.commands import invoke, json_of
from e2e.testbed.local_triton import LocalTriton, add_sleeping_model
from e2e.testbed.model import Model

# A full batch takes 120 ms, so an idle table gives 67 req/s. With its gap, the server can serve 40.
MODEL = Model(alpha_s=0, beta_s=0.04, max_batch_size=8, knee_items=4, past_knee_s=0.02, gap_s=0.08)


@pytest.fixture(scope="module")
def url(tmp_path_factory, can_run_triton):
    add_sleeping_model(repository := tmp_path_factory.mktemp("plan"), MODEL)
    with LocalTriton(repository, MODEL.triton_flags) as triton:
        yield triton.url


def verified(url, profile, exit_code):
    flags = ["--slo=1s", "--rate=96", f"--model={MODEL.name}", f"--verify={url}", "--verify-duration=8s"]
    return json_of("plan", f"--profile={profile}", *flags, exit_code=exit_code)


def requests_and_batches(url):
    with InferenceServerClient(url.removeprefix("http://")) as client:
        [counts] = client.get_inference_statistics(MODEL.name)["model_stats"]
    return np.array([counts["inference_count"], counts["execution_count"]])


def test_a_profile_under_load_finds_the_gap_and_its_plan_holds(url, tmp_path):
    flags = [f"--model={MODEL.name}", "--max-duration=20s", "--repeats=1", f"--save-profile={tmp_path / 'p.json'}"]
    result = invoke("profile", url, *flags)
    assert result.stdout.startswith("One replica sustained"), result.output
    profile = json.loads((tmp_path / "p.json").read_text())
    assert profile["sustained"]["is_limit"]
    assert 34 < profile["sustained"]["requests_per_s"] < 42
    assert profile["gap_s"] + profile["gap_share"] * MODEL.batch_s(8) == pytest.approx(MODEL.gap_s, rel=0.3)

    before = requests_and_batches(url)
    plan = verified(url, tmp_path / "p.json", exit_code=0)
    requests, batches = requests_and_batches(url) - before
    assert requests / batches == pytest.approx(plan["predicted"]["mean_batch"], rel=0.2)
    assert (plan["replicas"], plan["verified"]["holds"]) == (3, True)


def test_a_plan_from_the_idle_table_is_an_upper_bound_and_is_found_not_to_hold(url, tmp_path):
    json_of("profile", url, f"--model={MODEL.name}", "--idle", "--repeats=2", f"--save-profile={tmp_path / 'p.json'}")
    table = {each["batch_size"]: each["latency_s"] for each in json.loads((tmp_path / "p.json").read_text())["table"]}
    assert [table[size] for size in (1, 4, 8)] == pytest.approx([0.04, 0.04, 0.12], rel=0.15)
    plan = verified(url, tmp_path / "p.json", exit_code=1)
    assert any("upper bound" in note for note in plan["notes"])
    assert (plan["replicas"], plan["verified"]["holds"]) == (2, False)
