"""The pod that the other tests exercise is as confined as the chart and the image promise."""

import json

from e2e.testbed.release import NAMESPACE

_REPORT = """
import json, os
print(json.dumps({"uid": os.getuid(), "read_only_root": bool(os.statvfs("/").f_flag & os.ST_RDONLY)}))
"""


def test_operator_is_confined(scene):
    kubectl = scene.bed.cluster.kubectl
    [pod] = scene.bed.release.pods()
    inside = kubectl("exec", f"--namespace={NAMESPACE}", pod["metadata"]["name"], "--", "python3", "-c", _REPORT)
    assert json.loads(inside.stdout) == {"uid": 65532, "read_only_root": True}

    def may(*action):
        account = f"--as=system:serviceaccount:{NAMESPACE}:{pod['spec']['serviceAccountName']}"
        return kubectl("auth", "can-i", *action, account, "--namespace=default", check=False).stdout.strip()

    assert may("get", "deployments", "--subresource=scale") == "yes"
    assert [may("patch", "deployments"), may("delete", "pods"), may("get", "secrets")] == ["no", "no", "no"]
