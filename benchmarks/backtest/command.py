"""Runs `warmline backtest` as a user would, with Prometheus and no cluster."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any


def backtest(url: str, namespace: str, name: str, end_s: float, *flags: str) -> dict[str, Any]:
    command = [str(Path(sys.executable).with_name("warmline")), "backtest", f"deployment/{name}", "-n", namespace]
    command += [f"--until={datetime.fromtimestamp(end_s, UTC).isoformat()}", f"--prometheus-url={url}", "--json"]
    no_cluster = os.environ | {"KUBECONFIG": os.devnull}
    done = subprocess.run([*command, *flags], capture_output=True, text=True, env=no_cluster, check=False, timeout=1200)
    if done.returncode:
        raise RuntimeError(f"the backtest of {name} in {namespace} exited with {done.returncode}:\n{done.stderr}")
    return dict(json.loads(done.stdout))
