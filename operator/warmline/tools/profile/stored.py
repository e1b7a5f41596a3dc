"""Writes a profile as JSON, and reads it back."""

import json
import re

from pydantic import ValidationError

from warmline.errors import InputError, quote
from warmline.tools.files import Document, is_json
from warmline.tools.profile.format import FORMAT_VERSION, BatchProfile, Profile, TokenProfile

_OWN_KEY = re.compile(r'"(format_version|alpha_s|layouts)"\s*:')
_KINDS: dict[str, type[Profile]] = {"batch": BatchProfile, "tokens": TokenProfile}
# Written only where they are known, so that an earlier release can read a profile that has none.
_LATER_KEYS = ("gap_s", "gap_share", "concurrent_slowdown", "inputs", "under_load", "sustained")


def profile_json(profile: Profile) -> str:
    fields = profile.model_dump(mode="json")
    for part in (fields, *fields.get("layouts", ())):
        for key in _LATER_KEYS:
            if part.get(key) is None or part[key] is False:
                part.pop(key, None)
    return json.dumps(fields, indent=2, allow_nan=False)


def is_stored(document: Document) -> bool:
    return is_json(document) and _OWN_KEY.search(document.text) is not None


def read_stored(document: Document) -> Profile:
    name = document.name
    try:
        fields = json.loads(document.text, object_pairs_hook=_each_key_once, parse_float=_number)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: not valid JSON ({error.msg})") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{name}: not a stored profile ({str(error)[:80]})") from error
    if not isinstance(fields, dict):
        raise InputError(f"{name}: a stored profile is one JSON object, and not a list")
    version, kind = fields.get("format_version"), fields.get("kind", "batch")
    if type(version) is int and version > FORMAT_VERSION:
        raise InputError(
            f"{name}: this profile has format_version {quote(version)}, and this Warmline reads up to "
            f"{FORMAT_VERSION}; upgrade Warmline, or make the profile again"
        )
    if type(version) is not int or version < 1:
        raise InputError(f'{name}: a stored profile needs "format_version": {FORMAT_VERSION}, as a number')
    if not isinstance(kind, str) or kind not in _KINDS:
        raise InputError(f"{_place(document, ('kind',))}: kind is {quote(kind)}; write batch or tokens")
    try:
        return _KINDS[kind].model_validate_json(json.dumps(fields), strict=True)
    except ValidationError as error:
        # A misspelt key is the cause of the one that is then missing.
        fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])[1:100]
        message = fault["msg"].removeprefix("Value error, ")
        cause = {
            "missing": f"{key} is missing; add it",
            "extra_forbidden": f"{key} is not a key of a profile; correct or remove it",
            "value_error": f"{key}: {message}".removeprefix(": "),
            "json_invalid": message,
        }.get(fault["type"], f"{key} is {quote(fault['input'])}, but {message.removeprefix('Input ')}")
        raise InputError(f"{_place(document, fault['loc'])}: {cause}") from error


def _number(text: str) -> float:
    """Some tools write a count as 2.0."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _each_key_once(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"the key {quote(key)} is there twice")
        fields[key] = value
    return fields


def _place(document: Document, path: tuple[int | str, ...]) -> str:
    """The line of the value at `path`, or of as much of the path as there is."""
    text, decoder, found = document.text, json.JSONDecoder(), None
    between = re.compile(r"[\s,:]*")

    def skip(at: int) -> int:
        match = between.match(text, at)
        return match.end() if match else at

    at = skip(0)
    for part in path:
        if text[at] not in "[{":
            break
        is_object, at, index = text[at] == "{", skip(at + 1), 0
        while text[at] not in "]}":
            key, end = decoder.raw_decode(text, at) if is_object else (index, at)
            at = skip(end)
            if key == part:
                found = at
                break
            at, index = skip(decoder.raw_decode(text, at)[1]), index + 1
    return document.name if found is None else f"{document.name}, line {text.count(chr(10), 0, found) + 1}"
