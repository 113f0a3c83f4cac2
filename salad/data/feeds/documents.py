"""Pydantic field types shared by the providers' JSON documents, and parsing that raises `FeedError`."""

import re
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    StrictInt,
    StringConstraints,
    ValidationError,
    WrapValidator,
)
from pydantic.alias_generators import to_camel

from salad.utils.errors import FeedError

Row = dict[str, Any]
FINISHED_STATES = ("FINAL", "OFF")
UNSTARTED_STATES = ("FUT", "PRE")
CALLED_OFF_STATES = ("PPD", "CNCL", "SUSP")  # such a game stays FUT, on its old date
_CLOCK = re.compile(r"(?P<minutes>[0-9]{1,3}):(?P<seconds>[0-9]{1,2})")


def _parse_clock(clock: Any, _: object) -> int:
    match = _CLOCK.fullmatch(clock) if isinstance(clock, str) else None
    if not match:
        raise ValueError("expected MM:SS")
    return int(match["minutes"]) * 60 + int(match["seconds"])


def _validate_or_none(value: Any, validate: Any) -> Any:
    try:
        return validate(value)
    except ValidationError:
        return None


def _check_year(value: date) -> date:
    if not 1850 < value.year < 2200:
        raise ValueError("the year is out of range")
    return value


Id = Annotated[StrictInt, Field(gt=0, lt=2**31)]
GameId = Annotated[StrictInt, Field(gt=0, lt=10**10)]
Number = Annotated[StrictInt, Field(gt=-(2**15), lt=2**15)]
Text = Annotated[str, StringConstraints(min_length=1)]
Clock = Annotated[int, WrapValidator(_parse_clock)]
Date = Annotated[date, AfterValidator(_check_year)]
Timestamp = Annotated[AwareDatetime, AfterValidator(_check_year)]
Position = Literal["C", "L", "R", "D", "G"]
Hand = Literal["L", "R"]
Height = Annotated[StrictInt, Field(ge=50, le=96)]  # inches
Weight = Annotated[StrictInt, Field(ge=90, le=400)]  # pounds
type Lenient[T] = Annotated[T | None, WrapValidator(_validate_or_none)]
"""An optional field whose invalid values become None instead of failing the document."""


class Document(BaseModel):
    """Base model that maps camel-case keys to snake-case fields and ignores unknown keys."""

    model_config = ConfigDict(alias_generator=to_camel)


class Name(Document):
    """A localized name, of which only the default language is read."""

    default: Text


class Status(Document):
    """A game's progress (`game_state`) and scheduling state (`game_schedule_state`)."""

    id: GameId
    game_state: Text
    game_schedule_state: Text = "OK"

    @property
    def finished(self) -> bool:
        """Only the state shows that a game is over, since a live or unstarted game has scores too."""
        return self.game_state in FINISHED_STATES

    @property
    def called_off(self) -> bool:
        return self.game_schedule_state in CALLED_OFF_STATES and not self.finished


def parse_document[D: Document](model: type[D], body: object, origin: str) -> D:
    """Validate the decoded JSON `body` as `model`. A `FeedError` starts with `origin` and names the field."""
    try:
        return model.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "the whole document"
        problem = "missing" if first["type"] == "missing" else f"invalid ({first['msg']})"
        raise FeedError(f"{origin}: {field} is {problem}.") from None
