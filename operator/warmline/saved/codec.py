"""The stored form of what a policy has learned: JSON, compressed, in base64, in the policy's own status.

A change to `schema.py` needs a new version, a migration in `unpack`, and a fixture in tests/controller/saved/.
"""

import base64
import zlib
from typing import NamedTuple

from warmline.api.spec import Spec
from warmline.api.status import LONGEST_SAVED_STATE, SavedState
from warmline.core.memory import Memory
from warmline.saved import version_1
from warmline.saved.schema import Document

VERSION = 2
_LONGEST_JSON_BYTES = 1 << 20


class UnreadableStateError(ValueError):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Content(NamedTuple):
    # What it was learned from.
    subject: tuple[str, ...]
    memory: Memory


def subject_of(spec: Spec) -> tuple[str, ...]:
    target, server = spec.scale_target_ref, spec.server
    return target.api_version.rpartition("/")[0], target.kind, target.name, server.type, server.model, *server.steps


def pack(content: Content) -> SavedState | None:
    """None if it would not fit."""
    data = base64.b64encode(zlib.compress(Document.model_validate(content).model_dump_json().encode())).decode()
    return SavedState(version=VERSION, data=data) if len(data) <= LONGEST_SAVED_STATE else None


def unpack(saved: SavedState) -> Content:
    if saved.version > VERSION:
        message = (
            f"the saved state is from a newer Warmline (format {saved.version}, while this one reads up to {VERSION})"
        )
        raise UnreadableStateError("NewerVersion", message)
    try:
        # zlib's checksum finds damage that would still parse.
        inflater = zlib.decompressobj()
        text = inflater.decompress(base64.b64decode(saved.data, validate=True), _LONGEST_JSON_BYTES)
        if saved.version == 1 and inflater.eof:
            return Content(*version_1.migrate(text))
        if saved.version == VERSION and inflater.eof:
            document = Document.model_validate_json(text)
            return Content(document.subject, document.memory.to_core())
    except (ValueError, ArithmeticError, zlib.error):
        pass
    raise UnreadableStateError("Damaged", "the saved state is damaged and cannot be read")
