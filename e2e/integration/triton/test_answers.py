"""`warmline validate answers` on real Tritons."""

import json

import numpy as np
import pytest

from e2e.integration.triton.commands import invoke, json_of, refusal_of
from e2e.integration.triton.front import front
from e2e.testbed.process import free_port

ANSWERS = ("validate", "answers")


def verdicts(result):
    return {check["subject"]: check["verdict"] for check in result["checks"]}


@pytest.mark.parametrize(("answers", "flaw"), [("right", None), ("wrong", "wrong_values"), ("nan", "nan")])
def test_only_the_replica_that_differs_from_the_reference_is_named(triton, replica, answers, flaw):
    replica.set_health("detector", answers=answers)
    words = (*ANSWERS, triton.grpc_url, replica.url, "--reference", triton.url, "--model=detector")
    result = json_of(*words, exit_code=1 if flaw else 0)
    assert verdicts(result) == {triton.grpc_url: "ok", replica.url: "fault" if flaw else "ok"}
    assert [each["flaw"] for each in result["replicas"]] == [None, flaw]


def test_real_rounding_that_depends_on_the_batch_passes(triton):
    result = json_of(*ANSWERS, triton.grpc_url, "--reference", triton.url, "--model=network")
    assert result["verdict"] == "ok"
    assert result["outputs"][0]["tolerance"] < 1e-3


def test_an_ensemble_is_judged_by_its_own_outputs(triton, tmp_path):
    # Two steps of 2x + 1.
    np.savez(tmp_path / "known.npz", IN=[[1]], OUT=[[7]])
    assert json_of(*ANSWERS, triton.url, "--expected", tmp_path / "known.npz", "--model=pipeline")["verdict"] == "ok"


def test_outputs_worked_out_by_hand_can_be_expected(triton, replica, tmp_path):
    # The model gives 2x + 1, and when it is wrong 2.1x + 1.
    written = {"data": [{"INPUT": [0]}, {"INPUT": [10]}], "validation_data": [{"OUTPUT": [1]}, {"OUTPUT": [21]}]}
    (tmp_path / "known.json").write_text(json.dumps(written))
    np.savez(tmp_path / "known.npz", INPUT=[[0], [10]], OUTPUT=[[1], [21]])
    replica.set_health("detector", answers="wrong")
    for name in ("known.json", "known.npz"):
        words = (*ANSWERS, replica.url, triton.url, "--expected", tmp_path / name)
        result = json_of(*words, exit_code=1)
        assert verdicts(result) == {replica.url: "fault", triton.url: "ok"}
        assert result["replicas"][0]["greatest_differences"] == {"OUTPUT": pytest.approx(1 / (21 + 11))}
        assert json_of(*words, "--tolerance=0.04")["verdict"] == "ok"


def test_a_recording_of_every_datatype_is_met_over_the_other_protocol(triton, tmp_path):
    path = tmp_path / "answers.json"
    json_of(*ANSWERS, "--reference", triton.url, "--model=every_type", "--shape=IN_TEXT=3", "--record", path)
    result = json_of(*ANSWERS, triton.grpc_url, "--expected", path)
    assert (result["verdict"], len(result["outputs"]), result["replicas"][0]["answers"]) == ("ok", 14, 24)

    recorded = json.loads(path.read_text())
    recorded["runs"][4][0]["outputs"]["OUT_STRING"]["content"][0] = "other"
    path.write_text(json.dumps(recorded))
    result = invoke(*ANSWERS, triton.grpc_url, "--expected", path)
    assert result.exit_code == 1
    assert "3 of 24 differ, OUT_STRING of input 5 in 17% of its values" in " ".join(result.stdout.split())


def test_batches_that_the_reference_fails_are_not_asked_of_replicas(triton, tmp_path):
    json_of(*ANSWERS, "--reference", triton.url, "--model=small_memory", "--record", tmp_path / "answers.json")
    assert json_of(*ANSWERS, triton.url, "--expected", tmp_path / "answers.json")["verdict"] == "ok"


def test_a_reference_with_nan_is_the_fault_and_is_not_recorded(triton, replica, tmp_path):
    replica.set_health("detector", answers="nan")
    result = json_of(*ANSWERS, triton.url, "--reference", replica.url, "--record", tmp_path / "a.json", exit_code=1)
    assert verdicts(result) == {replica.url: "fault"}
    assert not (tmp_path / "a.json").exists()


def test_a_dead_replica_is_a_fault_but_none_alive_is_bad_input(replica):
    dead = f"http://127.0.0.1:{free_port()}"
    result = json_of(*ANSWERS, dead, replica.url, "--reference", replica.url, exit_code=1)
    assert verdicts(result) == {dead: "fault", replica.url: "ok"}
    assert "nothing listens there" in refusal_of(*ANSWERS, dead, "--reference", replica.url)
    assert "the reference" in refusal_of(*ANSWERS, replica.url, "--reference", dead)


def test_a_pass_through_a_balancer_or_a_cache_is_conditional(triton, replica):
    with front([triton.http_port, replica.http_port], by_connection=True) as address:
        [check] = json_of(*ANSWERS, address, "--reference", replica.url)["checks"]
    assert (check["verdict"], "several servers" in check["cause"]) == ("conditional", True)
    assert json_of(*ANSWERS, triton.url, "--reference", triton.url, "--model=unbatched")["verdict"] == "conditional"


def test_a_recording_is_not_rounded_to_the_precision_of_the_replica_under_test(replica, tmp_path):
    path = tmp_path / "answers.json"
    json_of(*ANSWERS, "--reference", replica.url, "--record", path)
    recorded = json.loads(path.read_text())
    recorded["runs"][0][0]["outputs"]["OUTPUT"]["datatype"] = "FP64"
    path.write_text(json.dumps(recorded))
    assert "OUTPUT: it is 'FP64' here and FP32 in the model" in refusal_of(*ANSWERS, replica.url, "--expected", path)


def test_a_recording_tells_that_a_wrong_replica_serves_another_version(replica, tmp_path):
    path = tmp_path / "answers.json"
    json_of(*ANSWERS, "--reference", replica.url, "--record", path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model_version": "7"}))
    replica.set_health("detector", answers="wrong")
    [check] = json_of(*ANSWERS, replica.url, "--expected", path, exit_code=1)["checks"]
    assert check["cause"] == "It serves version 1 of the model, and the reference version 7."


def test_a_recording_s_repeated_runs_count_towards_the_limit(replica, tmp_path, monkeypatch):
    monkeypatch.setattr("warmline.tools.validate.answers.run._MAX_ANSWER_BYTES", 1000)
    path = tmp_path / "answers.json"
    path.write_text(json.dumps({"data": [{"INPUT": [0]}], "runs": [[{"times": 1000, "outputs": {"OUTPUT": [1]}}]]}))
    assert "its runs take over" in refusal_of(*ANSWERS, replica.url, "--expected", path)
