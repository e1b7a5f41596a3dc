"""Types for the settings that the operator, the agent and the activator have in common."""

from typing import Annotated, Literal

from pydantic import AfterValidator


def host_and_port(listen: str) -> tuple[str, int]:
    host, colon, port = listen.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65_536):
        raise ValueError("give HOST:PORT, such as 0.0.0.0:8080")
    return host.strip("[]"), int(port)


def _check_listen(listen: str) -> str:
    host_and_port(listen)
    return listen


Listen = Annotated[str, AfterValidator(_check_listen)]
LogFormat = Literal["text", "json"]
LogLevel = Literal["debug", "info", "warning", "error"]
