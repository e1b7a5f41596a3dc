"""`warmline agent`."""

from pathlib import Path
from typing import Annotated

from warmline.cli.settings import LogFormatFlag, LogLevelFlag, option, to_settings
from warmline.errors import InputError


def agent(
    kubelet_socket: Annotated[
        Path | None, option("kubelet_socket", "FILE", "The kubelet's pod-resources socket, if not in /var/lib/kubelet.")
    ] = None,
    interval_s: Annotated[
        str | None, option("interval_s", "DURATION", "How often to read each GPU. By default 1s.")
    ] = None,
    activity_window_s: Annotated[
        str | None,
        option("activity_window_s", "DURATION", "Average activity over this: the scrape interval. By default 15s."),
    ] = None,
    listen: Annotated[
        str | None, option("listen", "HOST:PORT", "For /metrics and /healthz. By default 0.0.0.0:8080.")
    ] = None,
    log_format: LogFormatFlag = None,
    log_level: LogLevelFlag = None,
) -> None:
    """Export this node's GPU readings to Prometheus, for clusters without dcgm-exporter."""
    flags = dict(locals())

    from warmline.agent.main import run_agent
    from warmline.agent.nvml import StartError
    from warmline.agent.settings import Settings
    from warmline.controller.logs import configure_logging

    settings = to_settings(Settings, flags)
    configure_logging(settings.log_format, settings.log_level)
    try:
        run_agent(settings)
    except StartError as error:
        raise InputError(str(error)) from None
