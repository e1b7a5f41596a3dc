"""`warmline agent`: its flags. NVML and gRPC are imported once they have been checked."""

from pathlib import Path
from typing import Annotated, Literal

from warmline.cli.errors import refuse
from warmline.cli.settings import name_of, option
from warmline.tools.values import duration_s

_KUBELET_SOCKET = Path("/var/lib/kubelet/pod-resources/kubelet.sock")


def agent(
    kubelet_socket: Annotated[
        Path, option("kubelet_socket", "FILE", "The kubelet's pod-resources socket.")
    ] = _KUBELET_SOCKET,
    interval: Annotated[str, option("interval", "DURATION", "How often to read each GPU.")] = "1s",
    activity_window: Annotated[
        str, option("activity_window", "DURATION", "What activity is averaged over. Match the scrape interval.")
    ] = "15s",
    listen: Annotated[str, option("listen", "HOST:PORT", "For /metrics and /healthz.")] = "0.0.0.0:8080",
    log_format: Annotated[
        Literal["text", "json"], option("log_format", "text|json", "The form of log lines.")
    ] = "text",
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], option("log_level", "LEVEL", "debug, info, warning or error.")
    ] = "info",
) -> None:
    """Export this node's GPU readings to Prometheus, for clusters without dcgm-exporter."""
    host, colon, port = listen.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65_536):
        refuse(f"{name_of('listen')}: give HOST:PORT, such as 0.0.0.0:8080")
    # GPM needs more than 100 ms between two samples.
    interval_s = duration_s(name_of("interval"), interval, "150ms", "30s")
    window_s = duration_s(name_of("activity_window"), activity_window, "150ms", "5m")

    from warmline.agent.main import run_agent
    from warmline.agent.nvml import StartError
    from warmline.agent.settings import Settings
    from warmline.controller.logs import configure_logging

    configure_logging(log_format, log_level)
    try:
        run_agent(Settings(host.strip("[]"), int(port), kubelet_socket, interval_s, window_s))
    except StartError as error:
        refuse(str(error))
