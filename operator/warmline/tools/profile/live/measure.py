"""Finds out which kind of server is at an address, and measures it."""

from collections.abc import Collection

from warmline.errors import InputError
from warmline.tools.profile.format import Profile
from warmline.tools.profile.live.ramp import LiveOptions
from warmline.tools.profile.live.tokens import measure_tokens
from warmline.tools.serving.endpoint import NotTritonError, ServingError
from warmline.tools.serving.openai import find_language_model
from warmline.tools.serving.server import Target
from warmline.tools.values import require_extra

_TOKEN_FLAGS = ("--prompt-tokens", "--output-tokens")
_BATCH_FLAGS = (
    *("--batch-sizes", "--repeats", "--idle", "--inputs", "--shape", "--model-version", "--patch"),
    *("--hardware", "--model-config", "--max-batch", "--instances", "--max-queue-delay"),
)


def measure_profile(target: Target, options: LiveOptions, flags: Collection[str]) -> Profile:
    """`flags` are those that the user gave. An address that ends in /v1, or a size in tokens, skips Triton."""
    access = target.server.access
    with target.named_in_errors(), target.server.reach() as endpoint:
        not_triton = None
        if not (endpoint.is_openai or any(flag in flags for flag in _TOKEN_FLAGS)):
            require_extra("triton", "profiling a running Triton")
            from warmline.tools.profile.live.batches import measure_batches
            from warmline.tools.serving.client import Triton
            from warmline.tools.serving.model import find_model

            with Triton(endpoint, access) as triton:
                try:
                    served = find_model(triton, target.model, target.version)
                except NotTritonError as error:
                    not_triton = error
                else:
                    return measure_batches(triton, served, target, options)
        if unused := [flag for flag in _BATCH_FLAGS if flag in flags]:
            raise not_triton or InputError(
                f"{unused[0]}: this is for Triton, and not for a language model; leave it out"
            )
        try:
            model = find_language_model(endpoint, access, target.model)
        except ServingError as error:
            if not_triton:
                raise ServingError(f"{not_triton}. For a language model, end the address with /v1") from error
            raise
        return measure_tokens(model, options, target.name)
