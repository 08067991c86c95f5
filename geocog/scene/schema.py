"""The base of everything that is stored as JSON or YAML."""

import difflib
from typing import Any, TypeVar

import pydantic

from geocog.scene.errors import GeocogError


class Schema(pydantic.BaseModel):
    """Immutable and strict: an unknown key is an error that names the nearest known one."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                (nearest,) = difflib.get_close_matches(str(key), cls.model_fields, 1, 0.0)
                raise ValueError(f"unknown key {key!r}; the nearest valid one is {nearest!r}")
        return data


S = TypeVar("S", bound=Schema)


def validated(schema: type[S], data: object, source: object, fault: type[GeocogError]) -> S:
    """Parse `data`, or raise `fault` with one line that points into `source`."""
    try:
        return schema.model_validate(data)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        cause = first["msg"].removeprefix("Value error, ")
        raise fault(": ".join(filter(None, [str(source), place, cause]))) from None
