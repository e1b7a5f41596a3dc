"""`warmline validate answers` reaches each pod through the API server, and names the one that is wrong."""

import json
import sys
from pathlib import Path

import pytest

from e2e.cluster.waves import Wave
from e2e.testbed.model import Model
from e2e.testbed.process import run
from tests.docs.transcripts import transcript_of

PAGE = "docs/validating.md"


@pytest.mark.wave(Wave.STAND_INS)
def test_wrong_answers_are_named(scene):
    workload = scene.workload(Model(alpha_s=0.002, beta_s=0.02), replicas=3)
    cluster, (trusted, odd, _) = scene.bed.cluster, sorted(workload.pod_names())
    folder = cluster.directory / scene.name
    folder.mkdir()

    def warmline(*words):
        command = [*cluster.enter, Path(sys.executable).with_name("warmline"), *words, f"--namespace={scene.namespace}"]
        return run(command, check=False, timeout_s=300, env=cluster.environment(), cwd=folder)

    def follow_page(start):
        transcript = transcript_of(PAGE, start)
        result = warmline(*transcript.words[1:])
        transcript.check(result.stderr + result.stdout, result.returncode)
        return result.stdout

    follow_page("warmline validate answers --reference deployment/detector --record")
    healthy = warmline("validate", "answers", "deployment/detector", "--expected=answers.json", "--json")
    assert healthy.returncode == 0, healthy.stderr + healthy.stdout
    passed = {check["subject"] for check in json.loads(healthy.stdout)["checks"] if check["verdict"] == "ok"}
    assert passed == workload.pod_names()

    workload.set_health(odd, answers="wrong")
    assert follow_page("warmline validate answers deployment/detector --expected").endswith(f"fault in {odd}\n")

    workload.set_health(odd, answers="nan")
    faulty = warmline("validate", "answers", "deployment/detector", f"--reference=pod/{trusted}", "--json")
    assert faulty.returncode == 1, faulty.stderr + faulty.stdout
    flaws = {each["name"]: each["flaw"] for each in json.loads(faulty.stdout)["replicas"] if each["flaw"]}
    assert flaws == {odd: "nan"}

    closed = warmline("profile", f"pod/{trusted}", "--triton-port=8001")
    assert (closed.returncode, closed.stderr) == (
        2,
        f"warmline: pod/{trusted}: nothing listens on its port 8001; check --triton-port\n",
    )
