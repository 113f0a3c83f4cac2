"""The config schema: every key, with its type and default."""

from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from salad.data.odds.fees import FeeText
from salad.features.config import FeatureConfig, expand_set_entry
from salad.models.config import FeatureSetConfig, StackConfig, SubModelConfig, Target, TotalsConfig
from salad.models.ensembles import ENSEMBLES
from salad.numerics.parameters import Count, Positive, Seed, Share
from salad.utils import user_code
from salad.utils.config_section import ConfigKeyError, ConfigSection
from salad.utils.errors import suggest_choice
from salad.utils.yaml_files import dump_yaml

PROVEN_MARKETS = (
    *("moneyline", "puck_line", "total"),
    *("player_shots", "player_goals", "player_assists", "player_points"),
)
"""The markets in which the blend has beaten the books."""
# The simple forecasts and market prices that a backtest scores beside the model.
BASELINES = ("coin_flip", "home_win_rate", "elo", "ridge_33", "opening_line", "closing_line")
# The columns of a backtest's predictions that forecast the score and not the winner.
SCORE_FORECASTS = (
    "expected_total",
    "p_over_4_5",
    "p_over_5_5",
    "p_over_6_5",
    "p_over_7_5",
    "p_home_by_2",
    "p_away_by_2",
)
# Each sub-model gets a column of the predictions, so none may have the name of another column.
RESERVED_NAMES = (
    *ENSEMBLES,
    *BASELINES,
    "blend",
    "game_id",
    "season",
    "date",
    "home",
    "away",
    "p_home",
    "home_win",
    "market_timing",
    *SCORE_FORECASTS,
)


class PlayersConfig(ConfigSection):
    """The `players` section: hyperparameters of the player projection model."""

    train_seasons: Count = 3
    penalty: Positive = 30.0
    level_half_life: Positive = 300.0
    """The number of the league's games over which a game's weight in its current level halves."""


class StakesConfig(ConfigSection):
    """The `stakes` section: stake sizing and its limits, as fractions of the bankroll."""

    kelly_fraction: Share = 0.2
    game_cap: Share = 0.015
    night_cap: Share = 0.06
    min_edge: Annotated[float, Field(ge=0, le=1)] = 0.02
    max_disagreement: Share = 0.12
    bankroll: Positive | None = None
    books: list[str] = Field(default_factory=list)
    fees: dict[str, FeeText] = Field(default_factory=dict)
    markets: list[str] = Field(default_factory=lambda: list(PROVEN_MARKETS))

    @field_validator("books", "markets", mode="before")
    @classmethod
    def _split_comma_separated(cls, value: Any) -> Any:
        return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


class Config(ConfigSection):
    """A validated, immutable config. Create one with `load_config`.

    Parameters
    ----------
    name : str
        Label in runs and the ledger.
    seed : int, default 0
        Random seed of every fit.
    refit : {"season", "month"}, default "season"
        Retraining interval.
    first_layer : {"walk_forward", "season_held_out"}, default "walk_forward"
        Validation scheme that produces the stack's training data.
    train_seasons : int, optional
        Maximum number of training seasons. By default, all.
    target : {"result", "margin"}, default "result"
        Training target of the sub-models.
    season_weight : float, default 1
        Sample weight of each season relative to the next.
    market_blend : bool, default False
        Whether `p_home` blends the stack with the market price.
    inputs : list of Path
        Data files or directories that user-defined code reads. A change in their content refits that code.
    features : mapping
        Shot models, exclusions, user-defined features and rating weights.
    sets : mapping
        Feature sets by name.
    models : mapping
        Sub-models by name.
    stack : mapping
        Stacking method and its hyperparameters.
    totals : mapping
        Hyperparameters of the totals model.
    players : mapping
        Hyperparameters of the player projection model.
    stakes : mapping
        Stake sizing and limits.

    Examples
    --------
    >>> config = salad.load_config("lean")
    >>> config.refit, config.models["margin_ridge"].kind
    ('season', 'ridge')
    """

    name: str
    seed: Seed = 0
    refit: Literal["season", "month"] = "season"
    first_layer: Literal["season_held_out", "walk_forward"] = "walk_forward"
    train_seasons: Count | None = None
    target: Target = "result"
    season_weight: Share = 1.0
    market_blend: bool = False
    inputs: list[Path] = Field(default_factory=list)
    features: FeatureConfig = FeatureConfig()
    sets: dict[str, FeatureSetConfig]
    models: dict[str, SubModelConfig] = Field(min_length=1)
    stack: StackConfig = StackConfig()
    totals: TotalsConfig = TotalsConfig()
    players: PlayersConfig = PlayersConfig()
    stakes: StakesConfig = StakesConfig()

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        """Reject a sub-model that has a reserved name or an unusable feature set, and an input that does not exist."""
        for path in self.inputs:
            if not path.exists():
                raise ConfigKeyError("inputs", f"{path} does not exist.")
        for name, model in self.models.items():
            if name in RESERVED_NAMES:
                raise ConfigKeyError(
                    f"models.{name}", "that name is reserved for a column of the predictions."
                )
            if model.set not in self.sets:
                problem = f"'{model.set}' is not a feature set. {suggest_choice(model.set, self.sets)}"
                raise ConfigKeyError(f"models.{name}.set", problem)
            reductions = self.sets[model.set].model_dump(exclude={"features"}, exclude_none=True)
            if model.feature_format == "named" and reductions:
                problem = f"'named' needs a set without '{min(reductions)}', which '{model.set}' has."
                raise ConfigKeyError(f"models.{name}.feature_format", problem)
        return self

    @property
    def stack_shares(self) -> dict[str, float]:
        """Each sub-model's relative weight in the stack before fitting, by the sub-model's name."""
        mean_share = fmean([model.stack_share for model in self.models.values() if model.stack_share] or [1])
        return {name: model.stack_share or mean_share for name, model in self.models.items()}

    @property
    def new_sub_models(self) -> list[str]:
        """The names of the sub-models that have no `stack_share` although others do."""
        names = [name for name, model in self.models.items() if model.stack_share is None]
        return names if len(names) < len(self.models) else []

    @property
    def user_code_references(self) -> list[Any]:
        """The reference or object of each user-defined feature function, sub-model and stacker."""
        sections = [*self.models.values(), self.stack]
        kinds = [section.kind for section in sections if section.kind is not None and not section.is_built_in]
        return [*self.features.functions, *kinds]

    def get_patterns(self, feature_set: str) -> list[str]:
        """Return the patterns of `feature_set`, with references to other sets expanded."""
        return expand_set_entry(
            feature_set, {name: definition.features for name, definition in self.sets.items()}
        )

    def to_yaml(self) -> str:
        """Serialise the resolved config as YAML that loads without `extends`."""
        return dump_yaml(user_code.replace_code_with_labels(self.model_dump()))
