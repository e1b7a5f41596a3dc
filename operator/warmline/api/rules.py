"""Checks that the API server makes in CEL and pydantic makes in Python, declared once for both.

Policies are also read from files, with no API server to refuse a bad one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler, model_validator
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, PydanticCustomError, core_schema

from warmline.api.base import ApiModel
from warmline.api.duration import DURATION_PATTERN, parse_duration_s

VALIDATIONS_KEY = "x-kubernetes-validations"
# For the API reference only: a CRD has no such keyword.
DURATION_RANGE_KEY = "x-duration-range"


@dataclass(frozen=True)
class Rule:
    """A condition across the fields of one object. `cel` and `holds` must say the same."""

    message: str
    cel: str
    holds: Callable[[Any], bool]


@dataclass(frozen=True)
class Between:
    """Inclusive bounds for a duration: `Annotated[Duration, Between("1m", "720h")]`."""

    low: str
    high: str

    @property
    def _message(self) -> str:
        return f"must be a duration from {self.low} to {self.high}, in the units us, ms, s, m and h"

    def _check(self, seconds: float) -> float:
        # CEL compares whole nanoseconds, and a sum of floats can miss a bound by less.
        if not parse_duration_s(self.low) <= round(seconds, 9) <= parse_duration_s(self.high):
            raise PydanticCustomError("duration_range", self._message)
        return seconds

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        # The form is checked in CEL as well: a failed `pattern` would show the user the regular expression.
        cel = (
            f"self.matches(r'{DURATION_PATTERN}')"
            f" && duration(self) >= duration('{self.low}') && duration(self) <= duration('{self.high}')"
        )
        return {key: value for key, value in handler(schema).items() if key != "pattern"} | {
            VALIDATIONS_KEY: [{"rule": cel, "message": self._message}],
            DURATION_RANGE_KEY: [self.low, self.high],
        }


class PolicyModel(ApiModel):
    """A part of the spec, read as the API server reads it."""

    rules: ClassVar[tuple[Rule, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _treat_null_as_unset(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None}
        return fields

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        if broken := [rule.message for rule in self.rules if not rule.holds(self)]:
            raise PydanticCustomError("rule", "; ".join(broken))
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler, /) -> JsonSchemaValue:
        json_schema = handler(schema)
        if cls.rules:
            validations = [{"rule": rule.cel, "message": rule.message} for rule in cls.rules]
            handler.resolve_ref_schema(json_schema)[VALIDATIONS_KEY] = validations
        return json_schema
