"""What `warmline profile --patch` prints goes into a policy on a real API server."""

import json
from pathlib import Path

from typer.testing import CliRunner

from tests.api.policies import spec
from warmline.api.base import GROUP, KIND, VERSION
from warmline.api.crd import CRD_NAME
from warmline.api.spec import Spec
from warmline.cli.main import app

CRDS = Path(__file__).parents[2] / "crds"


def test_a_patch_sets_the_profile_exactly_and_leaves_the_rest(api_server, tmp_path):
    table, config = tmp_path / "times.csv", tmp_path / "config.pbtxt"
    table.write_text("batch,latency_ms\n1,53.125\n4,62.5\n16,100\n")
    config.write_text("max_batch_size: 16 dynamic_batching { max_queue_delay_microseconds: 1234 }")
    patch = CliRunner().invoke(app, ["profile", str(table), str(config), "--patch"]).stdout

    before = spec(minWarmReplicas=2, profile={"alpha": "1s", "beta": "1s", "fixed": True})
    policy = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": "net"}, "spec": before}
    api_server.kubectl("apply", "--filename", CRDS)
    api_server.kubectl("wait", "--for=condition=Established", f"crd/{CRD_NAME}")
    api_server.kubectl("create", "namespace", "profiled")
    api_server.kubectl("-n", "profiled", "create", "-f", "-", stdin=json.dumps(policy))
    try:
        result = api_server.kubectl("-n", "profiled", "patch", "ias", "net", "--type", "merge", "-p", patch, "-ojson")
    finally:
        api_server.kubectl("-n", "profiled", "delete", "ias", "net")

    assert "unknown field" not in result.stderr
    after = json.loads(result.stdout)["spec"]
    assert after["profile"] == {
        # 3.125ms and 50ms, at 85% of the table's throughput.
        "alpha": "3.676471ms",
        "beta": "58.823529ms",
        "fixed": True,
        "maxBatchSize": 16,
        "instances": 1,
        "maxQueueDelay": "1.234ms",
    }
    assert Spec.model_validate(after).min_warm_replicas == 2
