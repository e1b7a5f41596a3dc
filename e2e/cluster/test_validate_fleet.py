"""`warmline validate fleet` finds the cluster's Prometheus, passes sound pods, and names a slowed one."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from e2e.cluster.watching import next_requests
from e2e.cluster.waves import Wave
from e2e.testbed.cluster import CHECKOUT
from e2e.testbed.model import Model
from e2e.testbed.process import run
from tests.docs.transcripts import transcript_of

# What differs from one run to the next: the names of pods and nodes, figures, and the widths of columns.
VARYING = re.compile(r"(?:detector-[-\w]+|private-node|\d[-\w.:%]*| {2,})+")
RATE = 12
# The page's window, and two scrapes more.
REQUESTS = RATE * (30 + 4)


@pytest.mark.wave(Wave.STAND_INS)
def test_a_slowed_pod_is_named(scene):
    # As in the page's profile. Batches are so long that a starved machine adds little to them.
    workload, load = scene.deploy(Model(alpha_s=0.01, beta_s=0.25), replicas=3)
    cluster, slowed = scene.bed.cluster, min(workload.pod_names())
    page = transcript_of("docs/validating.md", "warmline validate fleet deployment/detector")

    def validate(*more):
        words = [Path(sys.executable).with_name("warmline"), *page.words[1:], f"--namespace={scene.namespace}", *more]
        return run([*cluster.enter, *words], check=False, timeout_s=300, env=cluster.environment(), cwd=CHECKOUT)

    load.hold(RATE)
    next_requests(load, REQUESTS // 2)
    sound = validate("--json")
    assert sound.returncode == 0, sound.stderr + sound.stdout
    speeds = {each["name"]: each["speed_vs_profile"] for each in json.loads(sound.stdout)["replicas"]}
    assert speeds == dict.fromkeys(workload.pod_names(), pytest.approx(1, abs=0.2))

    workload.set_health(slowed, slowdown=2.5)
    next_requests(load, REQUESTS)
    faulty = validate()
    scene.record(f"sound pods ran at {sorted(speeds.values())} of the profile's speed")
    replace(page, output=VARYING.sub("...", page.output)).check(faulty.stderr + faulty.stdout, faulty.returncode)
    sections = (section.partition("\n") for section in faulty.stdout.split("\n\n"))
    blamed = {subject: re.findall(r"^  FAULT +(\w+)", rows, re.M) for subject, _, rows in sections}
    assert {"throughput", "siblings"} <= set(blamed[slowed])
    assert not [pod for pod in workload.pod_names() - {slowed} if blamed.get(pod)]
