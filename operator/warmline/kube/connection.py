"""Finds the cluster: the pod's own, or a kubeconfig's."""

import os
from pathlib import Path

from kubernetes import client, config

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class NoClusterError(Exception):
    pass


def load_configuration(kubeconfig: Path | None, context: str | None) -> client.Configuration:
    configuration = client.Configuration()
    # The next tick is the retry.
    configuration.retries = 0
    configuration.connection_pool_maxsize = 20
    try:
        if (path := _kubeconfig_path(kubeconfig, context)) is None:
            config.load_incluster_config(client_configuration=configuration)
        else:
            config.load_kube_config(path, context, client_configuration=configuration, persist_config=False)
    # The loader lets YAML, type and file errors through as they are, and they may quote a line that holds a token.
    except Exception as error:
        cause = str(error) if isinstance(error, config.ConfigException) else "the file is not a readable kubeconfig"
        problem = f"{cause.rstrip('.')}; check --kubeconfig and --context"
        if cause.endswith("No configuration found."):
            problem = "the kubeconfig is missing or empty; set KUBECONFIG or give --kubeconfig"
        raise NoClusterError(f"no cluster to connect to: {problem}") from None
    return configuration


def default_namespace(kubeconfig: Path | None, context: str | None) -> str | None:
    """The default namespace, found as kubectl finds it, without a network call. None without a usable context."""
    try:
        if (path := _kubeconfig_path(kubeconfig, context)) is None:
            return _OWN_NAMESPACE.read_text().strip()
        merged = config.kube_config.KubeConfigMerger(path).config
        chosen = config.kube_config.KubeConfigLoader(merged, active_context=context).current_context
        return str(chosen["context"].get("namespace") or "default")
    # `load_configuration` says what is wrong with the file, to a command that needs it.
    except Exception:
        return None


def _kubeconfig_path(kubeconfig: Path | None, context: str | None) -> str | None:
    """None for the pod's own cluster."""
    from_environment = os.environ.get("KUBECONFIG")
    if "KUBERNETES_SERVICE_HOST" in os.environ and not (kubeconfig or context or from_environment):
        return None
    return str(kubeconfig or from_environment or Path.home() / ".kube" / "config")
