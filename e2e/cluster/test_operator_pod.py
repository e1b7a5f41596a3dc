"""The pod that the other tests exercise is as confined as the chart and the image promise."""

import json

from e2e.testbed.release import NAMESPACE

_REPORT = """
import json, os
print(json.dumps({"uid": os.getuid(), "read_only_root": bool(os.statvfs("/").f_flag & os.ST_RDONLY)}))
"""


def test_operator_is_confined(scene):
    kubectl = scene.bed.cluster.kubectl
    pod = scene.bed.release.leader()
    inside = kubectl("exec", f"--namespace={NAMESPACE}", pod["metadata"]["name"], "--", "python3", "-c", _REPORT)
    assert json.loads(inside.stdout) == {"uid": 65532, "read_only_root": True}

    def may(*action):
        account = f"--as=system:serviceaccount:{NAMESPACE}:{pod['spec']['serviceAccountName']}"
        return kubectl("auth", "can-i", *action, account, "--namespace=default", check=False).stdout.strip()

    assert may("get", "deployments", "--subresource=scale") == "yes"
    assert [may("patch", "deployments"), may("delete", "pods"), may("get", "secrets")] == ["no", "no", "no"]


def test_operators_run_under_restricted(scene):
    release = scene.bed.release
    assert [pod["status"]["containerStatuses"][0]["ready"] for pod in release.pods()] == [True, True]
    leader = release.leader()["metadata"]["name"]
    for pod in release.pods():
        assert f"\nwarmline_leader {float(pod['metadata']['name'] == leader)}\n" in release.metrics_of(pod)

    plain_pod = ("run", "plain", "--image=none", "--dry-run=server", f"--namespace={NAMESPACE}")
    assert 'violates PodSecurity "restricted' in scene.bed.cluster.kubectl(*plain_pod, check=False).stderr
