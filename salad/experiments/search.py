"""The schema of a sweep file, and its split into search and confirm seasons."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, InstanceOf, ValidationError, field_validator, model_validator
from yaml import YAMLError

from salad.config.schema import Config
from salad.evaluation.backtest import list_testable_seasons
from salad.hockey.calendar import Seasons, parse_seasons
from salad.numerics.parameters import Count, Seed
from salad.training.league_games import GameSource
from salad.training.stored_dataset import select_seasons
from salad.utils import user_code
from salad.utils.config_section import ConfigKeyError, ConfigSection, format_validation_error
from salad.utils.errors import ConfigError, InputError, NotEnoughDataError
from salad.utils.yaml_files import dump_yaml, read_yaml

MAX_TRIALS = 500
DEFAULT_TRIALS = 20
CONFIRM_SHARE = 0.25
IntegerBound = Annotated[int, Field(strict=True, gt=-(2**62), lt=2**62)]
Bound = IntegerBound | Annotated[float, Field(allow_inf_nan=False)]
Step = Annotated[float, Field(ge=0, le=10)]


class DistributionConfig(ConfigSection):
    """The distribution of one config value in a search: some choices, a range, or a log range.

    A range gives integers if both bounds are integers.
    """

    choices: list[Any] | None = Field(None, min_length=1)
    range: tuple[Bound, Bound] | None = None
    log_range: tuple[Bound, Bound] | None = None

    @model_validator(mode="after")
    def _check_distribution(self) -> Self:
        """Require exactly one kind of distribution, and that a range's bounds are in order."""
        if sum(kind is not None for kind in (self.choices, self.range, self.log_range)) != 1:
            raise ConfigKeyError("choices", "give exactly one of choices, range and log_range.")
        if self.range and not self.range[0] < self.range[1]:
            raise ConfigKeyError("range", "write it as [low, high], with low below high.")
        if self.log_range and not 0 < self.log_range[0] < self.log_range[1]:
            raise ConfigKeyError("log_range", "write it as [low, high], with low above 0 and below high.")
        return self


class SweepConfig(ConfigSection):
    """The contents of a sweep file: a base config, and a search over some of its values.

    `docs/experiments.md` describes each key.
    """

    base: str | Path | InstanceOf[Config] = "default"
    objective: str | None = None
    grid: dict[str, list[Any]] = Field(default_factory=dict)
    random: dict[str, DistributionConfig] = Field(default_factory=dict)
    tpe: dict[str, DistributionConfig] = Field(default_factory=dict)
    nudge: dict[str, Step] = Field(default_factory=dict)
    trials: Count | None = None
    seed: Seed = 0
    lineups: Literal["actual", "projected"] = "actual"
    search_seasons: list[int] | None = None
    confirm_seasons: list[int] | None = None

    @field_validator("random", "tpe", mode="before")
    @classmethod
    def _read_lists_as_choices(cls, value: Any) -> Any:
        """Take a bare list under `random` or `tpe` as the choices to draw from."""
        if not isinstance(value, dict):
            return value
        return {
            key: {"choices": distribution} if isinstance(distribution, list) else distribution
            for key, distribution in value.items()
        }

    @field_validator("search_seasons", "confirm_seasons", mode="before")
    @classmethod
    def _parse_seasons(cls, value: Any) -> list[int] | None:
        """Parse `value` as a list of seasons, a single year or a range such as 2011-2019."""
        return parse_seasons(
            value if value is None or isinstance(value, list | tuple | range) else str(value)
        )

    @model_validator(mode="after")
    def _check_trials(self) -> Self:
        """Require one kind of search, with at least one trial and at most `MAX_TRIALS`."""
        if sum(map(bool, (self.grid, self.random, self.tpe, self.nudge))) != 1:
            raise ConfigKeyError(
                "grid", "a sweep needs one of 'grid', 'random', 'tpe' and 'nudge', with key.paths under it."
            )
        if self.grid and self.trials:
            raise ConfigKeyError(
                "trials", "a grid tries every combination; 'trials' is for the other searches."
            )
        for key, values in self.grid.items():
            if not values:
                raise ConfigKeyError(f"grid.{key}", "it has no values.")
        if self.max_trials > MAX_TRIALS:
            key = "grid" if self.grid else "trials"
            raise ConfigKeyError(key, f"{self.max_trials:,} trials; the limit is {MAX_TRIALS}.")
        return self

    @property
    def max_trials(self) -> int:
        """The number of trials that the search asks for. Duplicates are skipped."""
        return math.prod(map(len, self.grid.values())) if self.grid else self.trials or DEFAULT_TRIALS

    @property
    def keys(self) -> list[str]:
        """The key paths that the search changes, in the file's order."""
        return list(self.grid or self.random or self.tpe or self.nudge)


def load_sweep_config(source: Path | Mapping[str, Any], trials: int | None = None) -> SweepConfig:
    """Validate a sweep file or its contents, or raise `ConfigError`. `trials` replaces the number in `source`."""
    config_values = read_yaml(source) if isinstance(source, Path) else dict(source)
    if trials is not None:
        config_values = config_values | {"trials": trials}
    try:
        return SweepConfig.model_validate(config_values)
    except ValidationError as error:
        raise ConfigError(format_validation_error(error)) from None


def format_inline(value: Any) -> str:
    """Format `value` as one line of YAML, with a label for each class, function or estimator in it."""
    try:
        return dump_yaml(user_code.replace_code_with_labels(value), inline=True)
    except YAMLError:
        raise ConfigError(
            f"a value must be plain data, a function or an estimator, not {value!r:.80}."
        ) from None


def split_seasons(tables: GameSource, search: Seasons, confirm: Seasons) -> tuple[list[int], list[int]]:
    """Return the stored search seasons and the later confirmation seasons.

    If only one of `search` and `confirm` is given, the other is the remainder. By default the last quarter confirm.
    """
    testable_seasons = list_testable_seasons(tables)

    def select_stored(seasons: Seasons) -> list[int]:
        requested = parse_seasons(seasons)
        return select_seasons(tables, requested, testable_seasons) if requested else []

    search_seasons = select_stored(search)
    confirm_seasons = select_stored(confirm)
    if search_seasons and not confirm_seasons:
        confirm_seasons = [season for season in testable_seasons if season > search_seasons[-1]]
    elif not confirm_seasons:
        confirm_count = math.ceil(CONFIRM_SHARE * len(testable_seasons))
        confirm_seasons = list(testable_seasons[-confirm_count:])
    if confirm_seasons and not search_seasons:
        search_seasons = [season for season in testable_seasons if season < confirm_seasons[0]]

    if not search_seasons or not confirm_seasons:
        raise NotEnoughDataError(
            "A sweep needs two seasons to learn from, at least one to search on and a later one to confirm on. "
            f"The games cover {', '.join(map(str, tables.seasons))}, which leaves none to "
            f"{'confirm' if search_seasons else 'search'} on."
        )
    if search_seasons[-1] >= confirm_seasons[0]:
        raise InputError(
            "The confirm seasons must all come after the search seasons, but the search ends with "
            f"{search_seasons[-1]} and confirming starts with {confirm_seasons[0]}."
        )
    return search_seasons, confirm_seasons
