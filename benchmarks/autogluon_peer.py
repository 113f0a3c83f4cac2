"""AutoGluon on our folds. Run by `benchmarks.run` with the Python of an environment that has it."""

import sys
from tempfile import TemporaryDirectory

import pandas as pd
from autogluon.tabular import TabularPredictor


def main(folds_file: str, seconds: str, output_path: str) -> None:
    """`folds_file` has a row per fold and game: `fold`, `is_test`, `game_id`, `home_win` and the features."""
    rows = pd.read_parquet(folds_file)
    forecasts = []
    training_rows = (~rows["is_test"]).sum()
    for _, fold in rows.groupby("fold"):
        train, test = (
            fold[fold["is_test"] == flag].drop(columns=["fold", "is_test"]) for flag in (False, True)
        )
        with TemporaryDirectory() as model_directory:
            predictor = TabularPredictor(
                "home_win", eval_metric="log_loss", path=model_directory, verbosity=0
            )
            budget_fraction = len(train) / training_rows
            predictor.fit(train.drop(columns="game_id"), time_limit=float(seconds) * budget_fraction, num_bag_folds=5,
                          ag_args_ensemble={"fold_fitting_strategy": "sequential_local"})  # fmt: skip
            forecasts.append(test[["game_id"]].assign(peer=predictor.predict_proba(test)[1]))
    pd.concat(forecasts).to_csv(output_path, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
