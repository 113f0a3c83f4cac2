"""Salad forecasts NHL games. Each command of the CLI calls one of the functions exported here."""

import lazy_loader

# The exports are listed in `__init__.pyi`. They load on first use, so `salad --help` does not import pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
