"""Validated, immutable groups of settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mce.errors import InputError, unknown


class Settings(BaseModel):
    """Subclasses declare fields beside the code that they configure."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`; the first problem becomes a one-line `InputError`."""
        for name in values:
            if name not in cls.model_fields:
                raise unknown("setting", name, cls.model_fields)
        try:
            return cls.model_validate({k: _none_from_text(v) for k, v in values.items()})
        except ValidationError as error:
            problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if not problem["loc"]:
            raise InputError(message)
        name = str(problem["loc"][0])
        if problem["type"] == "missing":
            raise InputError(f"{name} has no default. Give it a value.")
        raise InputError(f"{name}={problem['input']} is not allowed: {message}.")

    @classmethod
    def optional_defaults(cls) -> dict[str, Any]:
        fields = cls.model_fields.items()
        return {name: f.default for name, f in fields if f.json_schema_extra == {"optional": True}}

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Validate those of `values` that belong to this group."""
        return cls.parse({k: v for k, v in values.items() if k in cls.model_fields})


def optional_field(default: Any, **options: Any) -> Any:
    """A setting that is left out of run keys and checkpoints' identities while at its default.

    So it can be added without orphaning what is stored, if its default changes no result.
    """
    return Field(default, json_schema_extra={"optional": True}, **options)


def _none_from_text(value: Any) -> Any:
    """On the command line, `none` turns an optional setting off."""
    return None if isinstance(value, str) and value.lower() == "none" else value
