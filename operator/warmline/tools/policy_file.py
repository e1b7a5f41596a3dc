"""Reads an InferenceAutoscaler from the manifest that one would give to kubectl."""

from dataclasses import dataclass
from pathlib import Path

from warmline.api import spec
from warmline.api.base import GROUP, KIND, VERSION
from warmline.errors import InputError, quote
from warmline.tools.yaml_file import YamlMapping, read_yaml

MAX_POLICY_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Policy:
    name: str
    spec: spec.Spec
    namespace: str | None = None


def read_policy(path: Path, name: str | None = None) -> Policy:
    """`name` chooses among several. An InputError has a line for each fault."""
    # `kubectl get -o yaml` prints a list of items.
    manifests = (each for whole in read_yaml(path, MAX_POLICY_BYTES) for each in whole.listed("items") or [whole])
    policies = [manifest for manifest in manifests if manifest.fields.get("kind") == KIND]
    if not policies:
        raise InputError(f"{path}: no document has `kind: {KIND}`; give the manifest that you would give to kubectl")
    chosen = [policy for policy in policies if name is None or name in _names(policy)]
    if len(chosen) != 1:
        names = ", ".join(quote(_names(policy)[1]) for policy in policies)
        cause = f"there are {len(chosen)} policies" if chosen else f"no policy is called {quote(name)}"
        raise InputError(f"{path}: {cause}; choose among {names} with --policy-name")
    [manifest] = chosen
    if manifest.fields.get("apiVersion") != f"{GROUP}/{VERSION}":
        raise InputError(f"{manifest.place(['apiVersion'])}: apiVersion must be {GROUP}/{VERSION}")
    if not isinstance(manifest.fields.get("spec"), dict):
        raise InputError(f"{manifest.place(['spec'])}: the policy needs a `spec`, with its fields indented below it")
    plain, whole = _names(manifest)
    namespace = whole.removesuffix(plain).removesuffix("/") or None
    return Policy(plain, manifest.validate(spec.Spec, under="spec", see="docs/reference/api.md"), namespace)


def _names(manifest: YamlMapping) -> tuple[str, str]:
    """Without the namespace and with it."""
    metadata = manifest.fields.get("metadata")
    name, namespace = (metadata.get(key) if isinstance(metadata, dict) else None for key in ("name", "namespace"))
    name = name if isinstance(name, str) else "unnamed"
    return name, f"{namespace}/{name}" if isinstance(namespace, str) else name
