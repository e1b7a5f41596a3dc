"""Three services, one held at its maximum: every view shows its missed SLO, and the savings match the audit log."""

import json
import re
import sys
import time
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import pytest

from e2e.cluster.watching import eventually, hold_steady
from e2e.cluster.waves import Wave
from e2e.testbed.bed import artifacts_dir
from e2e.testbed.model import Model
from e2e.testbed.private_node.node import PrivateNode
from e2e.testbed.process import run

pytestmark = pytest.mark.wave(Wave.STAND_INS)
# Under a name that no other test asks for. The scheduler counts them although they are only a number.
GPU, GPUS_EACH, PRICE = "example.com/fleet-gpu", 8, 2.5
# The status counts in whole seconds, and a tick may see a change two seconds late. Over this long, that is under 2%.
COUNTED_S = 120


def deploy(scene, name):
    return scene.workload(Model(), name=name, container={"resources": {"limits": {GPU: GPUS_EACH}}})


def warmline(scene, *words):
    cluster, program = scene.bed.cluster, Path(sys.executable).with_name("warmline")
    done = run([*cluster.enter, program, *words, "-n", scene.namespace], check=False, env=cluster.environment())
    with (artifacts_dir() / "fleet-view.log").open("a") as log:
        log.write(f"$ warmline {' '.join(words)}\n{done.stdout}{done.stderr}")
    return done


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def audited_gpu_hours(scene, name, savings):
    """What the workload was set to run, and what a fixed fleet at its peak would have, by the API server's account."""
    start_s, end_s, changes = seconds(savings["since"]), seconds(savings["until"]), []
    for line in scene.bed.cluster.audit_log.read_text().splitlines(keepends=True):
        # The last line may be half written.
        entry = json.loads(line) if scene.namespace in line and line.endswith("\n") else {}
        written = entry.get("responseObject", {})
        if written.get("kind") in ("Deployment", "Scale") and written["metadata"]["name"] == name:
            at_s = min(end_s, max(start_s, seconds(entry["requestReceivedTimestamp"])))
            changes.append((at_s, written["spec"].get("replicas", 0)))
    replica_s = sum((until_s - at_s) * count for (at_s, count), (until_s, _) in pairwise([*changes, (end_s, 0)]))
    peak_s = max(count for _, count in changes) * (end_s - start_s)
    return GPUS_EACH * replica_s / 3600, GPUS_EACH * peak_s / 3600


def check_that_every_view_shows_the_miss(scene, policy, load):
    def listed():
        return scene.bed.cluster.kubectl("get", "ias", f"--namespace={scene.namespace}").stdout

    def warned():
        return [each for each in policy.events() if (each["type"], each["reason"]) == ("Warning", "AtMaximum")]

    # One pod can do 33 items a second at best. The misses start no sooner than this.
    started_s = time.monotonic()
    load.hold(10, items=4)
    eventually(lambda: re.search(r"^held .*Missed:AtMaximum", listed(), re.MULTILINE), "kubectl get to show the miss")
    taken_s = {"kubectl get": time.monotonic() - started_s}
    assert "maxReplicas is 1" in eventually(warned, "a Warning event")[0]["message"]
    taken_s["event"] = time.monotonic() - started_s

    status = warmline(scene, "status").stdout
    taken_s["status"] = time.monotonic() - started_s
    assert re.search(r"^POLICY.*\nheld +Active +MISSED ", status, re.MULTILINE), status
    assert "maxReplicas is 1" in " ".join(status.split()), status
    assert status.count("MISSED") == 1, status

    doctor = warmline(scene, "doctor")
    taken_s["doctor"] = time.monotonic() - started_s
    assert doctor.returncode == 1, doctor.stdout + doctor.stderr
    assert re.search(r"FAULT slo the SLO is missed \(AtMaximum\).*maxReplicas is 1", " ".join(doctor.stdout.split()))
    scene.record(
        f"the miss was shown after {', '.join(f'{took_s:.0f} s ({view})' for view, took_s in taken_s.items())}"
    )
    assert max(taken_s.values()) < 120
    warmline(scene, "explain", "held")
    load.hold(1)


def check_savings(scene):
    shown = json.loads(warmline(scene, "status", "--json", f"--price={PRICE}").stdout)
    savings = {each["name"]: each["savings"] for each in shown["policies"]}
    ran, at_peak = audited_gpu_hours(scene, "active", savings["active"])
    counted = {"active": ("FixedAtPeak", ran, at_peak)}
    # Its bounds leave Warmline one answer, three replicas, so what it would have run is known too.
    length_h = (seconds(savings["shadow"]["until"]) - seconds(savings["shadow"]["since"])) / 3600
    counted["shadow"] = ("WhatRan", 3 * GPUS_EACH * length_h, audited_gpu_hours(scene, "shadow", savings["shadow"])[0])
    for name, (baseline, used, against) in counted.items():
        own = savings[name]
        scene.record(f"{name}: {own['saved_gpu_hours']:.4f} GPU-hours saved, and {against - used:.4f} by the audit log")
        assert own["baseline"] == baseline
        figures = [own[key] for key in ("gpu_hours", "baseline_gpu_hours", "saved_gpu_hours", "saved_money")]
        assert figures == pytest.approx([used, against, against - used, PRICE * (against - used)], rel=0.02)
    assert savings["shadow"]["saved_gpu_hours"] < 0 < savings["active"]["saved_gpu_hours"]


def test_fleet_view(scene):
    api, gpus = scene.bed.cluster.api, {GPU: "64"}
    [node] = api.get("/api/v1/nodes")["items"]
    api.merge_patch(f"/api/v1/nodes/{node['metadata']['name']}/status", {"status": {"capacity": gpus}})
    eventually(lambda: gpus.items() <= api.get("/api/v1/nodes")["items"][0]["status"]["allocatable"].items(), "GPUs")
    held, active, shadow = (deploy(scene, name) for name in ("held", "active", "shadow"))
    load = scene.load(held)
    hold_steady(load, 5)
    at_maximum = scene.policy(held, latency="1s", max_replicas=1)
    scaled = scene.policy(active, max_replicas=1)
    advising = scene.policy(shadow, min_warm_replicas=3, max_replicas=3, more_spec={"mode": "Shadow"})
    eventually(lambda: all("savings" in each.status() for each in (scaled, advising)), "the counts to begin")

    scaled.change({"minWarmReplicas": 3, "maxReplicas": 3})
    eventually(lambda: scaled.status().get("readyReplicas") == 3, "three Ready replicas")
    scaled.change({"minWarmReplicas": 1, "maxReplicas": 1})
    eventually(lambda: active.replicas() == 1, "the scale-down")
    counted_from_s = time.time()
    shadow.scale(2)

    eventually(lambda: at_maximum.status().get("sloState") == "Met", "the SLO to be met at first")
    check_that_every_view_shows_the_miss(scene, at_maximum, load)
    if not isinstance(scene.bed.cluster, PrivateNode):
        pytest.skip("the missed SLO was shown, but only the private node keeps the audit log that the savings need")
    eventually(lambda: time.time() > counted_from_s + COUNTED_S, "enough time to count over", 2 * COUNTED_S)
    check_savings(scene)
