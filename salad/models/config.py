"""The config sections for feature sets, sub-models, the stack and the totals model."""

import inspect
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple, Self

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from salad.models.registry import KINDS, build_estimator, resolve_kind
from salad.numerics.parameters import Count, NonNegative, Positive, Share, validate_parameters
from salad.utils import user_code
from salad.utils.config_section import ConfigKeyError, ConfigSection, reject_unknown_keys
from salad.utils.errors import ConfigError, suggest_choice

Target = Literal["result", "margin"]
IMPORTANCE_MODULE = "salad.features.importance"
GOALIE_RATING = "goalie.war"
# The built-in features that the model can read for each team, and adds up over the two.
TEAM_FEATURES = (
    GOALIE_RATING,
    "roster.value_even_offence",
    "roster.value_finishing",
    "roster.value_power_play",
    "roster.value_even_defence",
    "roster.value_penalty_kill",
    "roster.shot_volume.decay25",
    "rating.k_offence",
    "rating.k_defence",
    "rest.games_in_13_days",
)


class KnownValid(NamedTuple):
    """The validation context: the parts of a config that need no check, which would import their estimators."""

    built_in_estimators: bool = False
    forests: Sequence[dict[str, Any]] = ()


UNCHANGED_PRESET = KnownValid(built_in_estimators=True)


class FeatureSetConfig(ConfigSection):
    """A named group of features that a sub-model can read, with any selection or PCA that reduces it."""

    features: list[str] = Field(min_length=1)
    """Patterns that match the names of the set's features, and the names of other sets whose features it has."""
    components: Count | None = None
    """If given, the features are replaced by this many principal components."""
    importance: dict[str, Any] | None = None
    """If given, only the features that an `ImportanceForest` with these parameters selects are used."""
    linear_score: Positive | None = None
    """If given, the score of a ridge regression on the features, with this penalty, is added as a feature."""

    @field_validator("importance")
    @classmethod
    def _check_forest(cls, parameters: dict[str, Any] | None, info: ValidationInfo) -> dict[str, Any] | None:
        """Check the names and types of the `ImportanceForest` parameters."""
        known_valid = info.context or KnownValid()
        if not parameters or known_valid.built_in_estimators or parameters in known_valid.forests:
            return parameters
        forest = resolve_name(f"{IMPORTANCE_MODULE}:ImportanceForest")
        return _validate_estimator_parameters(forest, parameters, other_keys=[])


class _EstimatorSection(ConfigSection):
    """A section that names an estimator's `kind`. Any key that is not a field is passed to that estimator."""

    model_config = ConfigDict(frozen=True, extra="allow")
    kind: Any

    @model_validator(mode="after")
    def _check_estimator(self, info: ValidationInfo) -> Self:
        """Check that `kind` exists, and that its estimator can be built from the arguments."""
        field_names = list(type(self).model_fields)
        if self.kind is None and not type(self).model_fields["kind"].is_required():
            reject_unknown_keys(self.arguments, field_names)
            return self
        if info.context == UNCHANGED_PRESET and self.is_built_in:
            return self
        try:
            kind = resolve_kind(self.kind)
        except ConfigError as error:
            raise ConfigKeyError("kind", str(error)) from None
        self.arguments.update(_validate_estimator_parameters(kind, self.arguments, other_keys=field_names))
        try:
            build_estimator(kind, self.arguments, seed=0)
        except Exception as error:  # the user's code may raise anything
            raise ConfigKeyError(
                "kind", f"'{user_code.format_label(self.kind)}' cannot be used: {error}"
            ) from None
        return self

    @property
    def arguments(self) -> dict[str, Any]:
        """The parameters that are passed to the estimator."""
        return self.model_extra if self.model_extra is not None else {}

    @property
    def is_built_in(self) -> bool:
        """Whether `kind` is a name in `KINDS`."""
        return isinstance(self.kind, str) and self.kind in KINDS


class SubModelConfig(_EstimatorSection):
    """One entry under a config's `models`: a sub-model's kind of estimator, its feature set and its target."""

    set: str
    target: Target | None = None
    """Overrides the top-level `target`."""
    season_weight: Share | None = None
    """Overrides the top-level `season_weight`."""
    stack_share: Positive | None = None
    """The sub-model's relative weight in a `shrunk` stack before fitting. By default, the mean of the others'."""
    feature_format: Literal["scaled", "named"] = "scaled"
    """The estimator's input: an imputed, standardised array, or a DataFrame of the unscaled features."""

    @model_validator(mode="after")
    def _check_feature_format(self) -> Self:
        if self.feature_format == "named" and self.is_built_in:
            raise ConfigKeyError("feature_format", f"the kind '{self.kind}' requires 'scaled', not 'named'.")
        return self


class StackConfig(_EstimatorSection):
    """The `stack` section of a config, which says how the sub-models' forecasts are combined."""

    kind: Any = None
    """A classifier or regressor of the sub-models' logits, which replaces the bagged logistic regression."""
    method: Literal["lasso", "shrunk"] = "lasso"
    bags: Count = 10
    total_weight: Positive = 1.0
    """For `shrunk`: the sum of the prior weights. Above 1, the stack's logits exceed the sub-models' mean."""
    max_share: Share = 1.0
    """For `shrunk`: the maximum fitted share of a sub-model, unless its prior share is higher."""
    shrinkage: Positive | None = None
    """For `shrunk`: the penalty toward the prior weights. By default it maximises the marginal likelihood."""
    release_odds: Positive | None = 5.0
    """For `shrunk`: the prior odds against releasing a sub-model from `max_share` and the shrinkage, if any."""


class TotalsConfig(ConfigSection):
    """The `totals` section of a config, which sets up the model of a game's total goals."""

    features: list[str] = Field(default_factory=lambda: list(TEAM_FEATURES), min_length=1)
    """The features that are added up over the two teams, without their side: any of the usual, or `extra.NAME`."""
    penalty: Positive = 300.0
    """The ridge's penalty, in games."""
    season_weight: Share = 0.93
    least_goalie_effect: NonNegative = 0.02
    """The lower bound on the goals prevented per unit of goalie WAR."""

    @field_validator("features")
    @classmethod
    def _check_features(cls, feature_names: list[str]) -> list[str]:
        """Reject unsupported `feature_names`, and remove duplicates."""
        for name in feature_names:
            if name not in TEAM_FEATURES and not name.startswith("extra."):
                hint = suggest_choice(name, TEAM_FEATURES)
                raise ConfigKeyError(
                    name, f"it is neither an input of the totals model nor extra.NAME. {hint}"
                )
        return list(dict.fromkeys(feature_names))


def _validate_estimator_parameters(
    kind: Any, arguments: dict[str, Any], other_keys: list[str]
) -> dict[str, Any]:
    """Check that the estimator `kind` accepts every key of `arguments`, and return them.

    For built-in estimators the values are also validated and converted. `other_keys` are the section's other keys,
    which are included in spelling suggestions.
    """
    from salad.models.base import SubModel  # imports scikit-learn, which loading a preset does not need

    if not inspect.isclass(kind):
        reject_unknown_keys(arguments, [*kind.get_params(), *other_keys])
        return arguments
    parameters = inspect.signature(kind).parameters
    accepts_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    if not accepts_any_keyword:
        reject_unknown_keys(arguments, [*parameters, *other_keys])
    is_built_in = issubclass(kind, SubModel) or kind.__module__ == IMPORTANCE_MODULE
    return validate_parameters(kind, arguments) if is_built_in else arguments
