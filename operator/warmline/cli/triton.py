"""The flags that say how to reach Triton and what to send it, for every command that does."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from warmline.cli.errors import refuse
from warmline.cli.options import given_in, option
from warmline.tools.values import duration_s

if TYPE_CHECKING:
    from warmline.tools.serving.endpoint import Access


@dataclass(frozen=True)
class TritonFlags:
    model_version: Annotated[str | None, option("--model-version", "N", "By default the latest that is served.")] = None
    inputs: Annotated[
        Path | None,
        option("--inputs", "FILE", "Inputs to send: perf_analyzer's --input-data JSON, or .npz. By default made up."),
    ] = None
    shapes: Annotated[
        list[str] | None,
        option("--shape", "INPUT=3x224x224", "One item's shape, for an input of any length. Repeatable."),
    ] = None
    triton_port: Annotated[
        str | None,
        option("--triton-port", "PORT", "A pod's port, by name or number. By default 8000, or one named http."),
    ] = None
    triton_timeout: Annotated[
        str | None, option("--triton-timeout", "DURATION", "Limit for a request. By default 30s.")
    ] = None
    triton_headers: Annotated[
        list[str] | None, option("--triton-header", "NAME=VALUE", "An extra header. Repeatable.")
    ] = None
    triton_bearer_token_file: Annotated[
        Path | None, option("--triton-bearer-token-file", "FILE", "A bearer token.")
    ] = None
    triton_ca_file: Annotated[Path | None, option("--triton-ca-file", "FILE", "A PEM bundle to trust.")] = None
    triton_cert_file: Annotated[Path | None, option("--triton-cert-file", "FILE", "A client certificate.")] = None
    triton_key_file: Annotated[Path | None, option("--triton-key-file", "FILE", "Its key.")] = None

    def given(self) -> list[str]:
        """The flags that were set, for a command to refuse where they would do nothing."""
        return given_in(vars(self), TritonFlags)


def is_endpoint(text: str) -> bool:
    return re.match(r"[A-Za-z]+://", text) is not None


def version_of(flags: TritonFlags) -> str | None:
    if flags.model_version is not None and not re.fullmatch(r"[0-9]{1,18}", flags.model_version):
        refuse(f"--model-version: {flags.model_version[:40]!r} is not a version; write its number")
    return flags.model_version


def shapes_of(flags: TritonFlags) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for text in flags.shapes or ():
        # The second spelling is perf_analyzer's.
        if not (found := re.fullmatch(r"(.+)[=:]([1-9][0-9]{0,9}(?:[x,][1-9][0-9]{0,9}){0,15})", text)):
            refuse(f"--shape: {text[:100]!r} is not an input and its lengths; write one such as IMAGE=3x224x224")
        shapes[found[1]] = tuple(map(int, re.split("[x,]", found[2])))
    return shapes


def access_of(flags: TritonFlags) -> "Access":
    from warmline.tools.serving.endpoint import Access

    if flags.triton_key_file and not flags.triton_cert_file:
        refuse("--triton-key-file needs --triton-cert-file")
    headers = {}
    for text in flags.triton_headers or ():
        # The text is not repeated, as it may be a secret.
        if not (found := re.fullmatch(r"([A-Za-z0-9_.-]+)[=:] *([ -~]*)", text)):
            refuse("--triton-header: write NAME=VALUE, on one line and in ASCII")
        headers[found[1].lower()] = found[2]
    if flags.triton_bearer_token_file:
        if "authorization" in headers:
            refuse("--triton-bearer-token-file and an Authorization header would replace each other; give one")
        headers["authorization"] = f"Bearer {_read_token(flags.triton_bearer_token_file)}"
    timeout_s = duration_s(
        "--triton-timeout", "30s" if flags.triton_timeout is None else flags.triton_timeout, "1ms", "1h"
    )
    return Access(timeout_s, headers, flags.triton_ca_file, flags.triton_cert_file, flags.triton_key_file)


def _read_token(path: Path) -> str:
    from warmline.errors import InputError
    from warmline.tools.files import read_document

    try:
        token = read_document(path, 2**20).text.strip()
    except InputError as error:
        refuse(f"--triton-bearer-token-file: {error}")
    if not re.fullmatch(r"[!-~]+", token):
        refuse(f"--triton-bearer-token-file: {path} must hold the token alone, on one line")
    return token
