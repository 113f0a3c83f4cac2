"""The commands for experiments: backtests and cross-validations as saved runs, comparisons, sweeps and the demo."""
