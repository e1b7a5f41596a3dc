"""The flags that say how to reach a live server, and what to send it. `--help` imports this."""

import re
from dataclasses import dataclass
from pathlib import Path

from warmline.errors import InputError
from warmline.tools.flags import Flags, duration, flag

# One Python process cannot send more than this, even over a fast network.
MAX_RATE_RPS = 5000


def _read_version(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise ValueError(f"{text[:40]!r} is not a version; write its number")
    return text


@dataclass(frozen=True)
class ServerFlags(Flags):
    """Reaching a live server, and what to send it."""

    model_version: str | None = flag("N", "By default the latest that is served.", read=_read_version)
    inputs: Path | None = flag("FILE", "For Triton: perf_analyzer's --input-data JSON, or .npz. By default made up.")
    shape: list[str] | None = flag("INPUT=3x224x224", "One item's shape, for an input of any length. Repeatable.")
    triton_port: str | None = flag("PORT", "A pod's port, by name or number. By default 8000, or one named http.")
    triton_timeout_s: float = duration("Limit for a request.", "1ms", "1h", "30s")
    triton_header: list[str] | None = flag("NAME=VALUE", "An extra header. Repeatable.")
    triton_bearer_token_file: Path | None = flag("FILE", "A bearer token, or an API key.")
    triton_ca_file: Path | None = flag("FILE", "A PEM bundle to trust.")
    triton_cert_file: Path | None = flag("FILE", "A client certificate.")
    triton_key_file: Path | None = flag("FILE", "Its key.")

    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = {}
        for text in self.shape or ():
            # The second spelling is perf_analyzer's.
            if not (found := re.fullmatch(r"(.+)[=:]([1-9][0-9]{0,9}(?:[x,][1-9][0-9]{0,9}){0,15})", text)):
                raise InputError(
                    f"--shape: {text[:100]!r} is not an input and its lengths; write one such as IMAGE=3x224x224"
                )
            shapes[found[1]] = tuple(map(int, re.split("[x,]", found[2])))
        return shapes


@dataclass(frozen=True)
class VerifyFlags(ServerFlags):
    """Trying the plan on a real replica."""

    verify: str | None = flag("URL", "Send this replica its share of the load. Exits 1 if it misses the SLO.")
    verify_duration_s: float | None = duration("How long to send it. By default 1m.", "1s", "1h")
