"""The two kinds of model: ours in snake_case, Factory's in camelCase."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel


class Frozen(BaseModel):
    """An immutable model. An alias is the name under which a field is stored."""

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
        json_schema_serialization_defaults_required=True,
    )

    def replace(self, **changes: object) -> Self:
        """Return a copy with these fields changed. Pydantic checks each name and value."""
        if unknown := changes.keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)}.")
        checked = self.model_validate(self.__dict__ | changes)
        return self.model_copy(update={name: getattr(checked, name) for name in changes})


class FactoryModel(Frozen):
    """Part of a feature or a handoff. Unknown fields are kept, and null means absent."""

    model_config = ConfigDict(alias_generator=to_camel, extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, value: Any) -> Any:
        return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


def _as_list(value: object) -> object:
    if isinstance(value, str):
        return [value] if value.strip() else []
    return value


def _as_text(value: object) -> object:
    return "\n".join(value) if isinstance(value, list) and all(isinstance(item, str) for item in value) else value


Lines = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Prose = Annotated[str, BeforeValidator(_as_text)]


def explain(error: ValidationError) -> str:
    """Put the first few faults on one line, each with its field and without its value, which may be a secret."""
    faults = [
        (".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")) for fault in error.errors()[:5]
    ]
    return "; ".join(f"{field}: {message}" if field else message for field, message in faults)
