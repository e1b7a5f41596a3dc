"""Checks a command's flags against a pydantic model, and names the flag in each fault."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from warmline.errors import InputError
from warmline.tools.values import read_duration_s

Model = TypeVar("Model", bound=BaseModel)


def duration(flag: str, least: str, most: str) -> tuple[Any, Any]:
    parse = BeforeValidator(lambda text: None if text is None else read_duration_s(text, least, most))
    return Field(validation_alias=flag), parse


def checked(model: type[Model], values: Mapping[str, object]) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        lines = (
            (f"--{str(fault['loc'][0]).replace('_', '-')}: " if fault["loc"] else "")
            + fault["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
            for fault in error.errors()
        )
        raise InputError("\n".join(lines)) from None
