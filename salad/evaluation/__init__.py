"""Backtests, cross-validation, their metrics and the runs that keep them."""
