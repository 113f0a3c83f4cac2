"""The kinds of sub-model that a config can name, and how an estimator is built from one."""

import inspect
import re
from typing import Any

from salad.utils import user_code
from salad.utils.errors import ConfigError, suggest_choice
from salad.utils.registry import Registry

KINDS = Registry[type](
    bagged_lasso="salad.models.lasso:BaggedLasso",
    xgboost="salad.models.boosting:XGBoost",
    network="salad.models.network:Network",
    naive_bayes="salad.models.naive_bayes:BaggedNaiveBayes",
    catboost="salad.models.boosting:CatBoost",
    fuzzy_forest="salad.models.fuzzy:FuzzyForest",
    ridge="salad.models.ridge:MarginRidge",
)
_PLAIN_NAME = re.compile(r"[^.:<]*")  # neither a reference to a user's code nor the label of an object


def resolve_kind(kind: Any) -> Any:
    """Return the estimator class or object that a sub-model's `kind` refers to.

    A kind is one of `KINDS`, a reference like `file.py:Name` or `package.module.Name`, or the object itself.
    """
    if isinstance(kind, str) and _PLAIN_NAME.fullmatch(kind):
        if kind not in KINDS:
            raise ConfigError(f"'{kind}' is not a kind of sub-model. {suggest_choice(kind, KINDS)}")
        return KINDS[kind]
    estimator = user_code.load_reference(kind)
    if not hasattr(estimator, "fit") or not hasattr(estimator, "get_params"):
        raise ConfigError(
            f"{kind!r:.200} is not a scikit-learn classifier or regressor, with fit and get_params."
        )
    return estimator


def build_estimator(kind: Any, parameters: dict[str, Any], seed: int) -> Any:
    """Return a new, unfitted estimator with `parameters`, from a class or as a copy of an estimator.

    Each `random_state` in it takes `seed`, unless the user has set another.
    """
    from sklearn.base import clone, is_regressor

    is_class = inspect.isclass(kind)
    estimator = kind(**parameters) if is_class else clone(kind).set_params(**parameters)
    if not hasattr(estimator, "predict_proba") and not is_regressor(estimator):
        raise ConfigError("it is neither a classifier with predict_proba nor a regressor")
    seeds = {}
    for name, value in estimator.get_params().items():
        is_seed = name.rpartition("__")[2] == "random_state"
        set_by_user = name in parameters or (not is_class and value is not None)
        if is_seed and not set_by_user:
            seeds[name] = seed
    return estimator.set_params(**seeds)
