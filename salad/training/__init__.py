"""Training the ensemble: the dataset, the folds, the refit schedule, the workers and the `Salad` classifier."""
