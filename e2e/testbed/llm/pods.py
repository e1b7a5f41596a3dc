"""Runs the stand-in in a workload's pods. They use the operator's image, which has the engine, so nothing is built."""

from dataclasses import asdict, dataclass
from pathlib import Path

from e2e.testbed import pods, release
from e2e.testbed.api_client import Json
from e2e.testbed.cluster import Cluster

_PORT = 8000
_SOURCES = ("__init__.py", "names.py", "stand_in.py")
_VOLUME = "llm-stand-in"


@dataclass(frozen=True)
class LanguageModel:
    """The defaults prefill 4,000 tokens a second at best, and give a lone request a token every 20 ms."""

    model: str = "chat"
    names: str = "vllm"
    step_s: float = 0.02
    prefill_token_s: float = 0.00025
    decode_token_s: float = 0.0005
    kv_cache_tokens: int = 100_000
    step_tokens: int = 2048

    def flags(self, host: str, port: int) -> list[str]:
        options = asdict(self) | {"host": host, "port": port}
        return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def stand_in_options(cluster: Cluster, namespace: str, model: LanguageModel) -> Json:
    """Puts the stand-in's source in the namespace, and returns the options that make a `Workload` run it."""
    sources = {name: Path(__file__).with_name(name).read_text() for name in _SOURCES}
    metadata = {"name": _VOLUME, "namespace": namespace}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": sources}
    cluster.apply(pods.namespace_manifest(namespace), config_map)
    container = {
        "name": _VOLUME,
        "image": f"{release.IMAGE_REPOSITORY}:{release.IMAGE_TAG}",
        "command": ["python", "-m", "llm.stand_in"],
        "args": model.flags("0.0.0.0", _PORT),
        "workingDir": "/testbed",
        "env": [{"name": "OPENBLAS_NUM_THREADS", "value": "1"}],
        "ports": [{"name": "metrics", "containerPort": _PORT}],
        "readinessProbe": {"httpGet": {"path": "/health", "port": _PORT}, "periodSeconds": 1, "timeoutSeconds": 5},
        "volumeMounts": [{"name": _VOLUME, "mountPath": "/testbed/llm"}],
    }
    volumes = [{"name": _VOLUME, "configMap": {"name": _VOLUME}}]
    return {"name": model.model, "container": container, "pod": {"volumes": volumes}}
