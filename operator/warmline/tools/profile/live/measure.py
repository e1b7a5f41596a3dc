"""Finds out which kind of server is at an address, and measures it."""

from collections.abc import Sequence

from warmline.tools.flags import refuse_flags
from warmline.tools.profile.flags import LiveFlags
from warmline.tools.profile.format import Profile
from warmline.tools.profile.live.tokens import measure_tokens
from warmline.tools.serving.endpoint import NotTritonError, ServingError
from warmline.tools.serving.openai import find_language_model
from warmline.tools.serving.server import Target
from warmline.tools.values import require_extra


def measure_profile(target: Target, flags: LiveFlags, for_triton: Sequence[str]) -> Profile:
    """`for_triton` are the given flags that a language model refuses. /v1, or a size in tokens, skips Triton."""
    access = target.server.access
    with target.named_in_errors(), target.server.reach() as endpoint:
        not_triton = None
        if not (endpoint.is_openai or flags.prompt_tokens or flags.output_tokens):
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
                    return measure_batches(triton, served, target, flags)
        if not_triton and for_triton:
            raise not_triton
        refuse_flags(for_triton, "for Triton, and not for a language model")
        try:
            model = find_language_model(endpoint, access, target.model)
        except ServingError as error:
            if not_triton:
                raise ServingError(f"{not_triton}. For a language model, end the address with /v1") from error
            raise
        return measure_tokens(model, flags, target.name)
