"""What `warmline profile` is given: which kind of source, and the settings that are laid over it."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from warmline.errors import InputError, quote
from warmline.tools.flags import flags_in
from warmline.tools.profile.batching import read_configured
from warmline.tools.profile.flags import FileFlags, SettingFlags
from warmline.tools.profile.format import Batching, Profile, TokenProfile
from warmline.wording import listed

_ADDRESS = re.compile(r"\w+://")
_HOST_AND_PORT = re.compile(r"[\w.-]+:\d{2,5}(/v1)?")
_POD = re.compile(r"(?i)(pods?|po)/[^/]*")


@dataclass(frozen=True, slots=True)
class Settings:
    """From a config.pbtxt, and from the flags over it."""

    config: Path | None
    # Only the fields that were set count.
    batching: Batching
    notes: list[str]
    model: str | None
    hardware: str | None
    # The name in the config.pbtxt.
    configured_model: str | None

    def applied_to(self, profile: Profile) -> Profile:
        if isinstance(profile, TokenProfile):
            return _of_model(profile, self.model) if self.model else profile
        batching = profile.batching.model_copy(update=self.batching.model_dump(exclude_unset=True))
        model, notes = self.model or profile.model or self.configured_model, [*profile.notes, *self.notes]
        if self.configured_model not in (None, model):
            notes.append(f"The timings are of {quote(model)}, and the settings of {quote(self.configured_model)}.")
        fields = {"model": model, "hardware": self.hardware or profile.hardware, "batching": batching}
        return profile.model_copy(update=fields | {"notes": tuple(dict.fromkeys(notes))})


def read_settings(config: Path | None, flags: SettingFlags) -> Settings:
    delay_s = flags.max_queue_delay_s and round(flags.max_queue_delay_s, 12)
    given = {"max_batch_size": flags.max_batch, "instances": flags.instances, "max_queue_delay_s": delay_s}
    found, notes, name = read_configured(config, has_instances=bool(flags.instances)) if config else (None, [], None)
    fields = (found.model_dump() if found else {}) | {key: value for key, value in given.items() if value is not None}
    return Settings(config, Batching.model_validate(fields), notes, flags.model, flags.hardware, name)


def from_files(sources: list[str], flags: FileFlags, settings: Settings) -> Profile:
    from warmline.tools.profile.read import ReadOptions, read_profiles

    pairs = [condition.partition("=") for condition in flags.where or ()]
    if wrong := [name for name, sign, _ in pairs if not name or not sign]:
        raise InputError(f"--where: {quote(wrong[0])} is not COLUMN=VALUE")
    # Each of these flags has an option of its name.
    given = {name: getattr(flags, name) for name in flags_in(FileFlags)}
    given["where"] = tuple((name.strip(), value.strip()) for name, _, value in pairs)
    options = ReadOptions(model=settings.model, instances=settings.batching.instances, **given)
    return read_profiles([Path(source) for source in sources], options)


def split_config(sources: list[str], config: Path | None) -> tuple[list[str], Path | None]:
    """The sources of timings, and the config.pbtxt that is among the sources or was given by its flag."""
    configs = [*map(Path, filter(_is_config, sources)), *filter(None, [config])]
    if len(configs) > 1:
        raise InputError(f"give one config.pbtxt, not both {configs[0]} and {configs[1]}")
    if not sources and not configs:
        raise InputError("give a SOURCE: a file, a server's address, or deployment/NAME; see warmline profile --help")
    return [source for source in sources if not _is_config(source)], next(iter(configs), None)


def kind_of(sources: list[str], *, is_history: bool) -> Literal["config", "files", "history", "live"]:
    remote = [source for source in sources if _is_remote(source) or is_history]
    if not remote:
        return "files" if sources else "config"
    if is_history and (_ADDRESS.match(remote[0]) or _exists(remote[0])):
        raise InputError("--since: this is for a workload, as in deployment/NAME; --prometheus-url takes an address")
    if len(sources) > 1:
        raise InputError(f"{remote[0]}: give a server or a workload as the only source")
    return "history" if is_history else "live"


def _of_model(profile: TokenProfile, model: str) -> TokenProfile:
    layouts = tuple(each for each in profile.layouts if (each.model or model).casefold() == model.casefold())
    if not layouts:
        known = listed(sorted({quote(each.model) for each in profile.layouts}))
        raise InputError(f"--model: no layout is of {quote(model)}; choose among {known}")
    return profile.model_copy(update={"model": model, "layouts": layouts})


def _is_config(source: str) -> bool:
    return not _ADDRESS.match(source) and (".pbtxt" in Path(source).suffixes or _exists(f"{source}/config.pbtxt"))


def _is_remote(source: str) -> bool:
    if _exists(source):
        return False
    if _HOST_AND_PORT.fullmatch(source):
        raise InputError(f"{source}: there is no such file; for a server, write http://{source} or grpc://{source}")
    if _ADDRESS.match(source) or _POD.fullmatch(source):
        return True
    from warmline.kube.cluster import parse_workload

    with suppress(ValueError):
        return source.count("/") == 1 and bool(parse_workload(source))
    return False


def _exists(name: str) -> bool:
    # Path.exists raises for a name that is too long.
    return os.path.exists(name)  # noqa: PTH110
