"""Finds the cluster: the pod's own, or a kubeconfig's."""

import os
from pathlib import Path

from kubernetes import client, config


class NoClusterError(Exception):
    pass


def load_configuration(kubeconfig: Path | None, context: str | None) -> client.Configuration:
    configuration = client.Configuration()
    # The next tick is the retry.
    configuration.retries = 0
    configuration.connection_pool_maxsize = 20
    from_environment = os.environ.get("KUBECONFIG")
    try:
        if "KUBERNETES_SERVICE_HOST" in os.environ and not (kubeconfig or context or from_environment):
            config.load_incluster_config(client_configuration=configuration)
        else:
            path = str(kubeconfig or from_environment or Path.home() / ".kube" / "config")
            config.load_kube_config(path, context, client_configuration=configuration, persist_config=False)
    # The loader lets YAML, type and file errors through as they are, and they may quote a line that holds a token.
    except Exception as error:
        cause = str(error) if isinstance(error, config.ConfigException) else "the file is not a readable kubeconfig"
        raise NoClusterError(
            f"no cluster to connect to: {cause.rstrip('.')}; check --kubeconfig and --context"
        ) from None
    return configuration
