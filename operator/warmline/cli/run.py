"""`warmline run`."""

from typing import Annotated

from warmline.cli.flag_groups import flag_groups
from warmline.cli.prometheus import SignalFlags
from warmline.cli.settings import KubeconfigFlag, LogFormatFlag, LogLevelFlag, NamespacesFlag, option, to_settings
from warmline.errors import InputError


@flag_groups
def run(
    signals: SignalFlags,
    tick_s: Annotated[str | None, option("tick_s", "DURATION", "How often to decide. By default 15s.")] = None,
    namespaces: NamespacesFlag = None,
    kubeconfig: KubeconfigFlag = None,
    context: Annotated[str | None, option("context", "NAME", "The kubeconfig context to use.")] = None,
    lease: Annotated[
        str | None,
        option("lease", "NAMESPACE/NAME", "Write only while holding this Lease."),
    ] = None,
    activator: Annotated[
        str | None, option("activator", "NAMESPACE/NAME", "The activator's Deployment, if it is installed.")
    ] = None,
    spares: Annotated[
        str | None, option("spares", "JSON", "The namespace, priorityClass and image of placeholders for spare nodes.")
    ] = None,
    steer_scale_down: Annotated[
        bool, option("steer_scale_down", "", "Mark the least useful pods to go first. Needs the right to patch pods.")
    ] = False,
    gpu_price: Annotated[
        str | None, option("gpu_price", "PRICE", "What a GPU costs an hour, to show savings in money.")
    ] = None,
    wake_sources: Annotated[
        str | None, option("wake_sources", "JSON", "Gateways' request counters, by name, that can wake a target.")
    ] = None,
    listen: Annotated[
        str | None, option("listen", "HOST:PORT", "For /metrics, /healthz and /readyz. By default 0.0.0.0:8080.")
    ] = None,
    log_format: LogFormatFlag = None,
    log_level: LogLevelFlag = None,
) -> None:
    """Start the operator, in a pod or from a kubeconfig."""
    flags = dict(locals()) | vars(signals)

    from warmline.controller.settings import Settings

    settings = to_settings(Settings, flags)

    from warmline.controller.main import StartError, run_operator

    try:
        run_operator(settings)
    except StartError as error:
        raise InputError(str(error)) from None
