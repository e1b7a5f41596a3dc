"""`warmline activator`."""

from typing import Annotated

import typer

from warmline.cli.settings import KubeconfigFlag, LogFormatFlag, NamespacesFlag, option, to_settings
from warmline.errors import InputError


def activator(
    activator: Annotated[
        str | None, option("activator", "NAMESPACE/NAME", "Its Deployment, as the operator is given it. Required.")
    ] = None,
    pod_name: Annotated[str | None, option("pod_name", "NAME", "This pod's name.")] = None,
    pod_address: Annotated[str | None, option("pod_address", "IP", "This pod's address, which it listens on.")] = None,
    port: Annotated[
        int | None, option("port", "PORT", "For the operator, /healthz and /readyz. By default 8080.")
    ] = None,
    max_connections: Annotated[
        int | None, option("max_connections", "COUNT", "Shared evenly by all namespaces. By default 10000.")
    ] = None,
    namespaces: NamespacesFlag = None,
    kubeconfig: KubeconfigFlag = None,
    remove: Annotated[
        bool, typer.Option("--remove", help="Take a stopped activator out of every Service, and list those at zero.")
    ] = False,
    log_format: LogFormatFlag = None,
) -> None:
    """Hold the connections for targets that are at zero. The chart runs this."""
    flags = dict(locals())

    import asyncio

    from warmline.activator.main import run_activator
    from warmline.activator.removal import remove_all
    from warmline.activator.settings import ClusterSettings, Settings
    from warmline.controller.logs import configure_logging
    from warmline.kube.connection import NoClusterError, load_configuration
    from warmline.kube.slices import SliceClient
    from warmline.kube.transport import KubeError, Transport

    settings = to_settings(ClusterSettings if remove else Settings, flags)
    configure_logging(settings.log_format, "info")
    try:
        if isinstance(settings, Settings):
            asyncio.run(run_activator(settings))
        else:
            transport = Transport(load_configuration(settings.kubeconfig, None))
            lines = remove_all(SliceClient(transport, settings.activator, settings.namespaces))
            typer.echo("\n".join([*lines, "No Service points at the activator now."]))
    except (NoClusterError, KubeError, OSError) as error:
        raise InputError(str(error)) from None
