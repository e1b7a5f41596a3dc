"""`warmline profile` on a real Triton. A sleep is never short, so times have exact floors on any machine."""

import itertools
import json
import socket

import pytest

from e2e.integration.triton.commands import invoke, json_of, refusal_of
from e2e.integration.triton.front import front
from e2e.integration.triton.models import DELAYED, DETECTOR
from e2e.testbed.process import free_port


def profile(address, model, *flags):
    return json_of("profile", address, "--model", model, "--repeats=2", "--idle", *flags)


def under_load(address, model, *flags):
    """The rate is one that any machine can send. `test_plan_holds.py` finds a server's limit."""
    result = invoke("profile", address, "--model", model, "--repeats=1", "--max-duration=9s", "--json", *flags)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout), result.stderr


def says(result, words):
    return any(words in note for note in result["notes"])


@pytest.mark.parametrize("protocol", ["url", "grpc_url"])
def test_each_batch_is_timed_and_the_settings_are_the_server_s(triton, protocol):
    result = profile(getattr(triton, protocol), "detector")
    assert [point["batch_size"] for point in result["table"]] == [1, 2, 4]
    for point, breakdown in zip(result["table"], result["breakdowns"], strict=True):
        stages = breakdown["stages"]
        assert stages["compute_s"] >= DETECTOR.alpha_s * point["batch_size"] + DETECTOR.beta_s
        work_s = stages["input_s"] + stages["compute_s"] + stages["output_s"]
        assert point["latency_s"] == pytest.approx(work_s, rel=1e-4)
    assert (result["batching"]["max_batch_size"], result["batching"]["instances"]) == (4, 1)
    assert not any(says(result, words) for words in ("Other", "several servers", "cache"))


def test_the_load_is_stated_and_keeps_to_its_rate_over_grpc_with_tls(replica, certificates):
    files = {"ca": "ca.pem", "cert": "client.pem", "key": "client.key"}
    flags = [f"--triton-{flag}-file={certificates / name}" for flag, name in files.items()]
    flags += ["--triton-header=triton-grpc-protocol-key=open", "--max-rate=40"]
    result, said = under_load(replica.grpc_url.replace("grpc", "grpcs"), "detector", *flags)
    assert "at most 40 req/s" in said
    assert 30 < result["sustained"]["requests_per_s"] <= 40
    assert (result["under_load"], result["sustained"]["is_limit"], "gap_s" in result) == (True, False, False)
    assert says(result, "may sustain more")


def test_an_ensemble_under_load_keeps_the_times_of_its_steps(triton):
    result, _ = under_load(triton.url, "pipeline", "--max-rate=40")
    assert [point["batch_size"] for point in result["table"]] == [1, 2]
    assert 30 < result["sustained"]["requests_per_s"] <= 40


def test_a_plan_is_not_verified_through_a_load_balancer(triton, replica):
    plan = ["plan", "--alpha=2ms", "--beta=4ms", "--max-batch=4", "--slo=1s", "--rate=10", "--model=detector"]
    with front([triton.http_port, replica.http_port], by_connection=True) as address:
        assert "leads to several servers" in refusal_of(*plan, f"--verify={address}")


def test_an_ensemble_is_broken_down_by_step_and_a_step_s_delay_is_queueing(triton):
    result = profile(triton.url, "pipeline", "--batch-sizes=1")
    [point], [breakdown] = result["table"], result["breakdowns"]
    steps = breakdown["steps"]
    assert list(steps) == ["delayed", "detector"]
    assert breakdown["stages"]["queue_s"] >= steps["delayed"]["queue_s"] >= DELAYED.max_queue_delay_s
    work_s = sum(step[stage] for step in steps.values() for stage in ("input_s", "compute_s", "output_s"))
    assert point["latency_s"] == pytest.approx(work_s, rel=1e-3)
    assert says(result, "busiest step")
    assert not says(result, "Other")


@pytest.mark.parametrize("protocol", ["url", "grpc_url"])
def test_inputs_of_every_datatype_are_made_up(triton, protocol):
    address = getattr(triton, protocol)
    assert "--shape IN_TEXT=N" in refusal_of("profile", address, "--model=every_type")
    result = profile(address, "every_type", "--shape=IN_TEXT=7")
    assert says(result, "IN_STRING 2x3, IN_TEXT 7")
    assert not says(result, "IN_HINT")


def test_a_cache_is_avoided_or_else_named(triton, tmp_path):
    result = profile(triton.url, "unbatched")
    assert [point["batch_size"] for point in result["table"]] == [1]
    assert not any(says(result, words) for words in ("cache answered", "second size"))
    (tmp_path / "one.json").write_text(json.dumps({"data": [{"IN_X": [1, 2, 3, 4, 5, 6]}]}))
    line = refusal_of("profile", triton.url, "--model=unbatched", "--inputs", tmp_path / "one.json")
    assert "response cache answered every request" in line


def test_sizes_that_the_server_fails_are_left_out(triton):
    result, _ = under_load(triton.url, "small_memory")
    assert says(result, "No load was sent, because the server fails")
    assert [point["batch_size"] for point in result["table"]] == [1, 2]
    assert says(result, "Batches of 4 and more are left out, since the server failed one: out of memory")
    assert "give real ones in --inputs" in refusal_of("profile", triton.url, "--model=small_memory", "--batch-sizes=4")


def test_other_traffic_is_noticed(triton):
    with front([triton.http_port], before_infer=lambda: triton.set_health("detector")) as address:
        assert says(profile(address, "detector"), "Other clients sent this model")
        assert says(profile(address, "small_memory"), "may have slowed this one: detector")
    turns = itertools.count()
    with front([triton.http_port], before_infer=lambda: next(turns) % 2 and triton.set_health("detector")) as address:
        assert says(profile(address, "pipeline", "--batch-sizes=2"), "The requests to detector varied")


def test_a_load_balancer_is_noticed(triton, replica):
    ports = [triton.http_port, replica.http_port]
    with front(ports) as address:
        assert "load balancer" in refusal_of("profile", address, "--model=detector")
    with front(ports, by_connection=True) as address:
        assert says(profile(address, "detector"), "leads to several servers")


def test_https_with_a_token(replica, certificates, tmp_path):
    (tmp_path / "token").write_text("sesame\r\n")
    trust, token = f"--triton-ca-file={certificates / 'ca.pem'}", f"--triton-bearer-token-file={tmp_path / 'token'}"
    with front([replica.http_port], certificates=certificates, token="sesame") as address:
        assert json_of("profile", address, "--repeats=1", "--idle", trust, token)["model"] == "detector"
        assert "access is denied" in refusal_of("profile", address, trust)
        assert "not trusted" in refusal_of("profile", address, token)
        assert "not trusted" in refusal_of("profile", address.replace("127.0.0.1", "localhost"), trust, token)
        assert "must be PEM" in refusal_of("profile", address, f"--triton-ca-file={tmp_path / 'token'}")


def test_grpc_with_certificates_both_ways_and_a_header(replica, certificates):
    address, trust = replica.grpc_url.replace("grpc", "grpcs"), f"--triton-ca-file={certificates / 'ca.pem'}"
    own = [f"--triton-cert-file={certificates / 'client.pem'}", f"--triton-key-file={certificates / 'client.key'}"]
    assert profile(address, "detector", trust, *own, "--triton-header=triton-grpc-protocol-key=open")["table"]
    assert "access is denied" in refusal_of("profile", address, trust, *own)
    assert "--triton-cert-file" in refusal_of("profile", address, trust)
    assert "not trusted" in refusal_of("profile", address, f"--triton-ca-file={certificates / 'other-ca.pem'}", *own)


@pytest.mark.parametrize("protocol", ["url", "grpc_url"])
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "name one in --model"),
        (["--model=detecter"], "did you mean 'detector'?"),
        (["--model=../detector"], "it has no model"),
        (["--model=detector", "--model-version=2"], "version 2 of 'detector' is not served; it has 1"),
        (["--model=detector", "--batch-sizes=5"], "its max_batch_size is 4"),
        (["--model=broken"], "is not ready (Invalid argument: unable to find backend"),
        (["--model=streaming"], "is decoupled"),
        (["--model=stateful"], "is a sequence model"),
    ],
)
def test_a_model_that_cannot_be_measured_gets_one_line(triton, protocol, flags, cause):
    assert cause in refusal_of("profile", getattr(triton, protocol), *flags)


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_a_dead_mute_or_wrong_server_gets_one_line(triton, scheme):
    def refusal(port, *flags):
        return refusal_of("profile", f"{scheme}://127.0.0.1:{port}", *flags)

    assert "nothing listens there" in refusal(free_port())
    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert "no answer within 100ms" in refusal(mute.getsockname()[1], "--triton-timeout=100ms")
    for port in (triton.metrics_port, triton.grpc_port if scheme == "http" else triton.http_port):
        assert f"that the port speaks {scheme}" in refusal(port)
