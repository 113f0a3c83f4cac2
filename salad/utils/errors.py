"""Errors that a user can act on. The CLI prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_LISTED_CHOICES = 25


class SaladError(Exception):
    """The base class of every error that Salad raises for a problem that the user can fix.

    Examples
    --------
    >>> try:
    ...     salad.load_config("no-such-preset")
    ... except salad.SaladError as error:
    ...     print(type(error).__name__)
    ConfigError
    """


class InputError(SaladError):
    """Raised when a file, option or name given by the user cannot be used."""


class ConfigError(InputError):
    """Raised when a config has an unknown key or a bad value."""


class StoreError(SaladError):
    """Raised when a file in the workspace cannot be read."""


class EstimatorError(InputError, ValueError):
    """Raised when an estimator or a splitter gets invalid parameters or data.

    It is also a `ValueError`, because scikit-learn expects one.
    """


class NotEnoughDataError(SaladError, ValueError):
    """Raised when the workspace lacks the games that a request needs."""


class FeedError(SaladError):
    """Raised when a remote service is unreachable or returns an invalid response."""


class WorkerError(SaladError):
    """Raised when the worker processes or the Dask cluster fail."""


def suggest_choice(word: str, choices: Iterable[str]) -> str:
    """Return a hint for a mistyped `word`: the closest of `choices`, else all of them if they are few."""
    options = list(choices)
    if closest_matches := get_close_matches(word.lower(), options, n=1):
        return f"Did you mean '{closest_matches[0]}'?"
    if 0 < len(options) <= MAX_LISTED_CHOICES:
        return f"Choose from: {', '.join(options)}."
    return ""
