"""The kinds of value that many sections of `sayso.toml` hold.

A plain string in `Annotated` is what the manual calls that kind. Pydantic ignores it.
"""

import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from sayso.config.cron import check_zone
from sayso.config.units import STORED, Duration, refuse_months

REQUESTER = "requester"
LARGEST_COUNT = 1_000_000_000
USER_ID = re.compile(r"[UW][A-Z0-9]{2,}")
USER_GROUP_ID = re.compile(r"S[A-Z0-9]{2,}")
CHANNEL_ID = re.compile(r"[CGD][A-Z0-9]{2,}")


def _channel(value: str) -> str:
    if not CHANNEL_ID.fullmatch(value):
        raise ValueError(
            f"{value!r} is not a channel id such as C0123ABCD; Slack shows it in the channel's details"
        )
    return value


def _variable(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", value):
        # The value is not repeated: it is often the secret itself.
        raise ValueError("give the name of an environment variable, and keep its value in .env")
    return value


TimeZone = Annotated[str, AfterValidator(check_zone)]
Channel = Annotated[str, AfterValidator(_channel), "channel"]
Variable = Annotated[str, AfterValidator(_variable), "variable"]
Expression = Annotated[str, "expression"]
Count = Annotated[int, Field(ge=1, le=LARGEST_COUNT)]
Period = Annotated[Duration, Field(gt=0)]
LongPeriod = Annotated[Period, BeforeValidator(refuse_months), "long duration"]
Names = Annotated[list[str], Field(min_length=1)]
People = Annotated[list[str], "people"]
SomePeople = Annotated[People, Field(min_length=1)]
ToolName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]


class Section(BaseModel):
    """Each field's docstring is its description in the manual. After a change, run `make reference`."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class TextFile(BaseModel, frozen=True):
    """Written as a path. It is read with sayso.toml, so the policy in force holds its text."""

    path: str
    text: str

    @model_validator(mode="before")
    @classmethod
    def _read(cls, value: object, info: ValidationInfo) -> object:
        """The context is a function from a path to its text. With none, only the syntax is checked."""
        if info.context == STORED:
            return value
        if not isinstance(value, str):
            raise ValueError("write the path of a file, in quotes")
        return {"path": value, "text": info.context(value) if info.context else ""}
