"""Defines validated, immutable groups of settings."""

from collections.abc import Mapping
from typing import Any, Self, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from mce.errors import InputError, unknown

# What a setting can be given as, on the command line and in a search.
Value: TypeAlias = bool | int | float | str | None
T = TypeVar("T")


class Settings(BaseModel):
    """Holds a group of settings. Subclasses declare fields beside the code that they configure."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """Validate `values`; the first problem becomes a one-line `InputError`."""
        for name in values:
            if name not in cls.model_fields:
                raise unknown("setting", name, cls.model_fields)
        given = {name: cls._from_text(name, value) for name, value in values.items()}
        try:
            return cls.model_validate(given)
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
    def optional_defaults(cls) -> dict[str, object]:
        fields = cls.model_fields.items()
        return {name: f.default for name, f in fields if f.json_schema_extra == {"optional": True}}

    @classmethod
    def pick(cls, values: Mapping[str, object]) -> Self:
        """Validate those of `values` that belong to this group."""
        return cls.parse({k: v for k, v in values.items() if k in cls.model_fields})

    def unused(self) -> set[str]:
        """Name the settings of this group that its other settings leave without effect."""
        return set()

    def with_defaults(self, defaults: Mapping[str, object]) -> Self:
        """Return a copy in which `defaults` replace the values that were not given."""
        unset = {k: v for k, v in defaults.items() if k not in self.model_fields_set}
        return self.model_copy(update=unset)

    @classmethod
    def _from_text(cls, name: str, value: object) -> object:
        """Read the text `none` as None, if the setting can be turned off."""
        if not (isinstance(value, str) and value.lower() == "none"):
            return value
        kind = cls.model_fields[name].annotation or object
        try:
            return TypeAdapter(kind).validate_python(None)
        except ValidationError:
            return value


def optional_field(default: T, **options: Any) -> T:
    """Declare a setting that is left out of run keys and checkpoints' identities at its default.

    So it can be added without orphaning what is stored, if its default changes no result.
    `options` are those of `pydantic.Field`.
    """
    return Field(default, json_schema_extra={"optional": True}, **options)
