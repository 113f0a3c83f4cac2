"""`salad shots evaluate`: repeated k-fold cross-validation of the paper's three models (its section 4)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from salad.cache import Cache
from salad.data.store import load_tables
from salad.hockey.calendar import Seasons
from salad.numerics.losses import compute_auc, compute_logit_losses
from salad.numerics.solvers import compute_hessian, solve_newton
from salad.shots.logistic import LogisticShotModel
from salad.shots.models import PAPER_MODELS
from salad.shots.naive_bayes import CLASS_COUNT, NaiveBayes
from salad.shots.predictors import PREDICTORS, EncodedPredictor, validate_predictors
from salad.shots.selection import describe_shots, mark_if_simulated, select_paper_shots
from salad.shots.table import has_goalie_in_net
from salad.utils.errors import InputError
from salad.utils.outputs import Outputs
from salad.utils.progress import log, track_progress
from salad.utils.serialization import to_csv
from salad.utils.workspace import Home, Workspace

RATE_NAMES = {"er": "error_rate", "fpr": "false_positive_rate", "fnr": "false_negative_rate"}
# A fine threshold grid locates the equal error rate. A coarser one is reported.
THRESHOLD_STEPS = 10_000
REPORTED_STEPS = 100
THRESHOLDS = np.arange(THRESHOLD_STEPS + 1) / THRESHOLD_STEPS
OUTPUT_FILES = ("table.csv", "rates.csv", "densities.png", "categories.png", "errors.png")
MAX_REPEATS = 200
MAX_FOLDS = 20

# For each model, by name: its result in each repeat of the cross-validation.
ScoresByModel = dict[str, list[pd.Series]]
RatesByModel = dict[str, list[np.ndarray]]

REUSED_HESSIAN_STEPS = 3


@dataclass(frozen=True)
class ShotModelComparison:
    """The cross-validated scores and error rates of the paper's three shot models."""

    table: pd.DataFrame
    """The paper's Table 4.1: `fpr_logistic` is that model's false-positive rate at the row's `threshold`."""
    rates: pd.DataFrame
    """Each model's three error rates at 101 thresholds, with their standard errors over the repeats."""


def evaluate_shots(
    seasons: Seasons = None,
    out: Path | str | None = None,
    home: Home = None,
    repeats: int = 50,
    folds: int = 10,
    without: Sequence[str] = (),
    seed: int = 0,
) -> pd.DataFrame:
    """Compare the shot paper's three models by repeated k-fold cross-validation.

    The folds are random shots, so the scores are not those of a forecast. See `backtest_shots` for those.

    Parameters
    ----------
    seasons : int, str or sequence of int, optional
        Start years, such as ``"2010-2014"``. Default: the last five seasons with shot locations.
    out : str or Path, optional
        A directory for the result, the error rates by threshold and the paper's figures.
    home : str or Path, optional
        The workspace directory.
    repeats : int, default 50
        The number of random partitions, from 1 to 200.
    folds : int, default 10
        The number of folds in each partition, from 2 to 20.
    without : sequence of str
        Predictors to exclude.
    seed : int, default 0
        The random seed of the partitions.

    Returns
    -------
    pandas.DataFrame
        One row per `model`, with `auc`, `auc_se` and `log_loss`; `auc_goalie_in` and `log_loss_goalie_in`, which
        exclude empty nets; its equal-error `threshold`; and each model's error, false-positive and false-negative
        rates at that threshold, as `er_MODEL`, `fpr_MODEL` and `fnr_MODEL` (the paper's Table 4.1).
        A simulated league adds the column `data`.

    Examples
    --------
    >>> salad.evaluate_shots(repeats=1, folds=2)["model"].tolist()
    ['empirical', 'parametric', 'logistic']
    """
    if not 1 <= repeats <= MAX_REPEATS or not 2 <= folds <= MAX_FOLDS or seed < 0:
        raise InputError(
            f"Use 1 to {MAX_REPEATS} repeats, 2 to {MAX_FOLDS} folds and a non-negative seed; "
            f"got {repeats=}, {folds=}, {seed=}."
        )
    excluded_predictors = validate_predictors(without)
    tables = load_tables(home)
    shots = select_paper_shots(tables, seasons, Cache.from_workspace(Workspace.from_home(home)))
    predictors = [
        name for name in PREDICTORS if name not in excluded_predictors and shots[name].notna().any()
    ]
    if not predictors:
        raise InputError("`without` excludes every predictor. Keep at least one.")
    outputs = Outputs(home)
    if out is not None:
        out = Path(out).expanduser()
        outputs.reserve_paths(out / name for name in OUTPUT_FILES)

    source = describe_shots(shots, tables)
    log.info("%d repeats of %d-fold cross-validation on %s.", repeats, folds, source)
    with threadpool_limits(1):
        comparison = cross_validate(shots, predictors, repeats, folds, seed)
    table = mark_if_simulated(comparison.table, tables)

    if out is not None:
        from salad.shots.plots import render_paper_figures  # Matplotlib is slow to import

        contents: list[str | bytes] = [to_csv(table), to_csv(mark_if_simulated(comparison.rates, tables))]
        contents += render_paper_figures(shots, comparison.rates, source)
        for name, content in zip(OUTPUT_FILES, contents, strict=True):
            outputs.write(out / name, content)
        log.info("Wrote the tables and figures to %s.", out)
    return table


def cross_validate(
    shots: pd.DataFrame, predictors: Sequence[str], repeats: int, folds: int, seed: int
) -> ShotModelComparison:
    """Compare the paper's three models by repeated cross-validation on random folds of the shots.

    The models share their folds. Each measure is averaged over the folds of a repeat, and then over the repeats.
    """
    validators: dict[str, NaiveBayesCrossValidator | LogisticCrossValidator] = {}
    for name, model_class in PAPER_MODELS.items():
        model = model_class(predictors)
        is_naive_bayes = isinstance(model, NaiveBayes)
        validators[name] = (
            NaiveBayesCrossValidator(model, shots) if is_naive_bayes else LogisticCrossValidator(model, shots)
        )

    is_goal = shots["goal"].to_numpy()
    has_goalie = has_goalie_in_net(shots)
    rng = np.random.default_rng(seed)
    scores: ScoresByModel = {name: [] for name in PAPER_MODELS}
    rates: RatesByModel = {name: [] for name in PAPER_MODELS}
    for _ in track_progress(range(repeats), "Cross-validating", repeats):
        rows_by_fold = [np.sort(rows) for rows in np.array_split(rng.permutation(len(shots)), folds)]
        for name, validator in validators.items():
            fold_scores = []
            fold_rates = []
            for rows, logits in zip(rows_by_fold, validator.predict(rows_by_fold), strict=True):
                fold_scores.append(_compute_fold_metrics(logits, is_goal[rows], has_goalie[rows]))
                fold_rates.append(compute_error_rates(expit(logits), is_goal[rows]))
            scores[name].append(pd.DataFrame(fold_scores).mean())
            rates[name].append(np.nanmean(fold_rates, axis=0))
    return ShotModelComparison(_build_summary_table(scores, rates), _build_rates_table(rates))


def compute_error_rates(p_goal: np.ndarray, is_goal: np.ndarray) -> np.ndarray:
    """Return the error, false-positive and false-negative rates, with shape (3, len(THRESHOLDS)).

    A shot is classified as a goal if `p_goal` is at least the threshold.
    """
    threshold_indices = (p_goal * THRESHOLD_STEPS).astype(int)

    def count_below_each_threshold(is_counted: np.ndarray) -> np.ndarray:
        step_counts = np.bincount(threshold_indices[is_counted], minlength=THRESHOLD_STEPS)
        return np.append(0, step_counts.cumsum()[:THRESHOLD_STEPS])

    goal_count = np.count_nonzero(is_goal)
    save_count = len(is_goal) - goal_count
    false_positives = save_count - count_below_each_threshold(~is_goal)
    false_negatives = count_below_each_threshold(is_goal)
    error_rate = (false_positives + false_negatives) / len(is_goal)
    return np.array(
        [error_rate, false_positives / (save_count or np.nan), false_negatives / (goal_count or np.nan)]
    )


def _compute_fold_metrics(
    logits: np.ndarray, is_goal: np.ndarray, has_goalie: np.ndarray
) -> dict[str, float]:
    """Return one fold's AUC and log loss, on all its shots and on those with a goalie in the net."""
    return {
        "auc": compute_auc(logits, is_goal),
        "log_loss": compute_logit_losses(logits, is_goal).mean(),
        "auc_goalie_in": compute_auc(logits[has_goalie], is_goal[has_goalie]),
        "log_loss_goalie_in": compute_logit_losses(logits[has_goalie], is_goal[has_goalie]).mean(),
    }


def _build_summary_table(scores: ScoresByModel, rates: RatesByModel) -> pd.DataFrame:
    """Return one row per model: its mean metrics, and every model's error rates at its equal-error threshold."""
    mean_rates = {name: np.mean(repeats, axis=0) for name, repeats in rates.items()}
    rows = []
    for name, (_, false_positive, false_negative) in mean_rates.items():
        equal_error_index = np.abs(false_positive - false_negative).argmin()
        by_repeat = pd.DataFrame(scores[name])
        row = {"model": name, **by_repeat.mean()}
        row["auc_se"] = by_repeat["auc"].sem()
        row["threshold"] = THRESHOLDS[equal_error_index]
        for rate_index, rate in enumerate(RATE_NAMES):
            for other, other_rates in mean_rates.items():
                row[f"{rate}_{other}"] = other_rates[rate_index, equal_error_index]
        rows.append(row)
    return pd.DataFrame(rows)


def _build_rates_table(rates: RatesByModel) -> pd.DataFrame:
    """Return each model's error rates at the reported thresholds, with their standard errors over the repeats."""
    reported = slice(None, None, THRESHOLD_STEPS // REPORTED_STEPS)
    frames = []
    for name, repeats in rates.items():
        frame = pd.DataFrame({"model": name, "threshold": THRESHOLDS[reported]})
        for rate_index, rate in enumerate(RATE_NAMES.values()):
            by_repeat = pd.DataFrame([repeat[rate_index, reported] for repeat in repeats])
            frame[rate] = by_repeat.mean()
            frame[f"{rate}_se"] = by_repeat.sem()
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


class NaiveBayesCrossValidator:
    """Out-of-fold naive Bayes predictions, from the total counts minus each fold's counts."""

    def __init__(self, model: NaiveBayes, shots: pd.DataFrame) -> None:
        self.model = clone(model)
        self.outcomes = shots["goal"].to_numpy(int)
        self.predictors = {name: EncodedPredictor.from_column(shots[name]) for name in model.predictors}

    def predict(self, folds: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the log odds of a goal for the rows of each fold, from naive Bayes fitted on the other folds."""
        # Shots are counted in groups: the first fold's saves, its goals, the second fold's saves, and so on.
        group_count = CLASS_COUNT * len(folds)
        groups = self.outcomes.copy()
        for fold_index, rows in enumerate(folds):
            groups[rows] += CLASS_COUNT * fold_index

        def sum_other_folds(counts_by_group: np.ndarray) -> np.ndarray:
            by_fold = np.array(np.split(counts_by_group, len(folds)))
            return by_fold.sum(axis=0) - by_fold

        training_totals = sum_other_folds(np.bincount(groups, minlength=group_count))
        training_counts = {
            name: sum_other_folds(predictor.count_by_group(groups, group_count))
            for name, predictor in self.predictors.items()
        }
        logits_by_fold = []
        for fold_index, rows in enumerate(folds):
            value_counts = {
                name: (predictor.values, training_counts[name][fold_index])
                for name, predictor in self.predictors.items()
            }
            self.model.fit_counts(training_totals[fold_index], value_counts)
            logits = np.full(len(rows), self.model.prior_)
            for name, predictor in self.predictors.items():
                logits += self.model.compute_log_likelihood_ratios(name, predictor)[predictor.codes[rows]]
            logits_by_fold.append(logits)
        return logits_by_fold


class LogisticCrossValidator:
    """Out-of-fold logistic predictions, warm-started from the coefficients and Hessian of the full fit.

    Predictors are standardised over all shots, which uses no labels.
    """

    def __init__(self, model: LogisticShotModel, shots: pd.DataFrame) -> None:
        fitted = clone(model).fit(shots, shots["goal"])
        self.design = fitted.build_design(shots)
        self.outcomes = shots["goal"].to_numpy(float)
        self.full_coefficients = fitted.coef_
        self.full_p_goal = expit(self.design @ fitted.coef_)
        self.full_hessian = compute_hessian(self.full_p_goal, self.design)
        self.penalties = np.full(len(fitted.coef_), float(model.penalty))
        self.penalties[0] = 0  # the intercept is not penalised

    def predict(self, folds: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the log odds of a goal for the rows of each fold, from the logistic fitted on the other folds."""
        return [self.design[rows] @ self._fit_excluding_rows(rows) for rows in folds]

    def _fit_excluding_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the coefficients fitted on all shots except `rows`."""
        weight = np.ones(len(self.outcomes))
        weight[rows] = 0
        hessian = self.full_hessian - compute_hessian(self.full_p_goal[rows], self.design[rows])
        return solve_newton(
            self.design,
            self.outcomes,
            weight,
            start=self.full_coefficients,
            step=self._take_ridge_step,
            hessian=hessian,
            reuses=REUSED_HESSIAN_STEPS,
        )

    def _take_ridge_step(self, current: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        """Take one Newton step under the ridge penalty, in which no coefficient moves by more than 1."""
        step = np.linalg.solve(hessian + np.diag(self.penalties), gradient - self.penalties * current)
        return current + step / max(1, np.abs(step).max())  # a rare level can make a full step overshoot
