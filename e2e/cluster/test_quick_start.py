"""docs/quick-start.md, command by command, from a deployment with a past and a cluster with no trace of Warmline."""

import sys
import time
from itertools import groupby
from pathlib import Path

import pytest

from e2e.cluster.watching import eventually, next_requests, writes
from e2e.cluster.waves import Wave
from e2e.testbed import release
from e2e.testbed.bed import artifacts_dir
from e2e.testbed.cluster import CHECKOUT
from e2e.testbed.process import run
from e2e.testbed.tools import tool
from tests.docs.transcripts import transcripts
from warmline import __version__

pytestmark = pytest.mark.wave(Wave.QUICK_START)
POLICY = "/apis/autoscaling.warmline.dev/v1alpha1/namespaces/shop/inferenceautoscalers/detector"
# With no metrics server it only holds its bounds, so each change of the count is Warmline's.
HPA = {
    "apiVersion": "autoscaling/v2",
    "kind": "HorizontalPodAutoscaler",
    "metadata": {"name": "detector", "namespace": "shop"},
    "spec": {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "detector"},
        "minReplicas": 2,
        "maxReplicas": 4,
    },
}


class Reader:
    """Types the page's commands in order, in a folder of its own, with only the image and an address swapped.

    The testbed has already done the page's first two: it has the `warmline` command, and has built the image.
    """

    def __init__(self, bed):
        self.cluster, self.left, self.surprises = bed.cluster, transcripts("docs/quick-start.md"), []
        self.folder, self.log = bed.cluster.directory / "quick-start", artifacts_dir() / "quick-start.log"
        self.folder.mkdir()
        self.log.write_text("")
        (self.folder / "charts").symlink_to(CHECKOUT / "charts")
        self.swaps = {
            "warmline": str(Path(sys.executable).with_name("warmline")),
            "kubectl": str(tool("kubectl")),
            "helm": str(tool("helm")),
            "image.repository=registry.example.com/warmline": f"image.repository={release.IMAGE_REPOSITORY}",
            f"image.tag={__version__}": f"image.tag={release.IMAGE_TAG}",
            "prometheus.url=http://prometheus-operated.monitoring.svc:9090": f"prometheus.url={bed.prometheus.url}",
        }

    def types(self, *starts):
        for start in starts:
            command = self.left.pop(0)
            assert " ".join(command.words).startswith(start), f"{command.place} is not `{start}`"
            self._run(command)

    def _run(self, command):
        words, file = (command.words[:-2], command.words[-1]) if ">" in command.words else (command.words, None)
        started_s, environment, output, piped = time.monotonic(), self.cluster.environment(), "", None
        for program, *rest in (group for is_pipe, group in groupby(words, "|".__eq__) if not is_pipe):
            line = [*self.cluster.enter, self.swaps[program], *(self.swaps.get(w, w) if "=" in w else w for w in rest)]
            done = run(line, stdin=piped, check=False, timeout_s=300, env=environment, cwd=self.folder)
            output, piped = output + done.stderr, done.stdout
        if file:
            (self.folder / file).write_text(piped)
        else:
            output += piped
        with self.log.open("a") as log:
            log.write(f"$ {' '.join(command.words)}  # {time.monotonic() - started_s:.1f} s\n{output}")
        # A run takes minutes, so it goes on to find all that the page has wrong.
        try:
            command.check(output, done.returncode)
        except AssertionError as error:
            self.surprises.append(str(error))


def remove_warmline(bed):
    bed.release.uninstall()
    bed.cluster.kubectl("delete", "--ignore-not-found", "--filename", CHECKOUT / "crds")
    bed.cluster.kubectl("delete", "--ignore-not-found", "namespace", release.NAMESPACE)
    assert "warmline" not in bed.cluster.kubectl("get", "crds,clusterroles", "--output=name").stdout


def test_quick_start(scene):
    cluster, reader, scene.namespace = scene.bed.cluster, Reader(scene.bed), "shop"
    workload, load = scene.deploy(replicas=2)
    cluster.apply(HPA)
    # A minute's past, from a light load to nearly all that two pods can take.
    load.play([(0, 6), (15, 6), (60, 48)])
    remove_warmline(scene.bed)
    eventually(lambda: len(load.report().requests) >= 1800, "a past")

    reader.types("helm install", "warmline init", "warmline backtest")
    assert "detector" in (reader.folder / "backtest.html").read_text()
    assert cluster.api.get(POLICY)["spec"]["mode"] == "Shadow"
    # Two pods keep up with this, but not within the SLO.
    load.hold(60)
    eventually(lambda: cluster.api.get(POLICY).get("status", {}).get("desiredReplicas", 0) > 2, "advice to scale up")
    reader.types("warmline status", "warmline explain")
    assert writes(workload) == 0

    reader.types("kubectl get hpa", "kubectl patch", "kubectl delete hpa")
    eventually(lambda: workload.ready_replicas() > 2, "Warmline to add a pod")
    reader.types("kubectl create", "kubectl delete ias")
    count, pods = workload.replicas(), workload.pod_names()
    reader.types("helm uninstall")
    assert not reader.surprises, "\n".join(reader.surprises)
    assert reader.left == []
    assert all(request.succeeded for request in next_requests(load, 50))
    assert (workload.replicas(), workload.pod_names()) == (count, pods)
    scene.record(f"2 -> {count} replicas")
