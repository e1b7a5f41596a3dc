"""What `warmline profile` is told of the server, beside its source: a config.pbtxt, and the flags over it."""

from dataclasses import dataclass
from pathlib import Path

from warmline.cli.profile.flags import ServerFlags
from warmline.errors import InputError, quote
from warmline.tools.profile.configured import read_configured
from warmline.tools.profile.format import MAX_BATCH, Batching, BatchProfile
from warmline.tools.values import duration_s


@dataclass(frozen=True, slots=True)
class Server:
    # Only the fields that were set count.
    batching: Batching
    notes: list[str]
    model: str | None
    hardware: str | None
    # The name in its config.pbtxt.
    configured_model: str | None

    def applied_to(self, profile: BatchProfile) -> BatchProfile:
        batching = profile.batching.model_copy(update=self.batching.model_dump(exclude_unset=True))
        model, notes = self.model or profile.model or self.configured_model, [*profile.notes, *self.notes]
        if self.configured_model not in (None, model):
            notes.append(f"The timings are of {quote(model)}, and the settings of {quote(self.configured_model)}.")
        fields = {"model": model, "hardware": self.hardware or profile.hardware, "batching": batching}
        return profile.model_copy(update=fields | {"notes": tuple(dict.fromkeys(notes))})


def server_from(flags: ServerFlags, config_file: Path | None) -> Server:
    given: dict[str, float | None] = {
        "max_batch_size": within("--max-batch", flags.max_batch, MAX_BATCH),
        "instances": within("--instances", flags.instances, 64),
        "max_queue_delay_s": _delay_s(flags.max_queue_delay),
    }
    found, notes, name = (
        read_configured(config_file, has_instances=bool(flags.instances)) if config_file else (None, [], None)
    )
    configured = found.model_dump() if found else {}
    batching = Batching.model_validate(configured | {key: value for key, value in given.items() if value is not None})
    return Server(batching, notes, flags.model, flags.hardware, name)


def within(flag: str, count: int | None, most: int) -> int | None:
    if count is not None and not 1 <= count <= most:
        raise InputError(f"{flag}: must be from 1 to {most:,}")
    return count


def _delay_s(text: str | None) -> float | None:
    if text is None:
        return None
    return 0.0 if text == "0" else round(duration_s("--max-queue-delay", text, "0s", "1h"), 12)
