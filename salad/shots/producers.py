"""Expected goals for every play of a season, for an average shooter against an average goalie.

A producer is a shot model that is set up to supply these values to the game features.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from salad.cache import Cache
from salad.data.tables import Tables
from salad.utils.errors import InputError, suggest_choice
from salad.utils.hashing import hash_module_code, hash_values

PRODUCERS = ("empirical", "empirical_paper", "parametric", "logistic", "boosted")


def expected_goals(tables: Tables, season: int, producers: Sequence[str], cache: Cache) -> pd.DataFrame:
    """Return each play's expected goals, in a float32 column for each shot model named in `producers`.

    The rows are those of `tables.read("events", [season])`. `boosted` predicts unblocked shots and the others
    predict shots on goal; every other play is 0. A shot is NaN until there is enough training data. A value depends
    only on its game's earlier plays and on earlier dates.
    """
    for name in producers:
        if name not in PRODUCERS:
            raise InputError(f"Unknown expected-goals producer '{name}'. {suggest_choice(name, PRODUCERS)}")
    play_count = len(tables.read_arrow("events", [season], ["seq"]))
    inputs = (season, tables.compute_fingerprint(through=season), hash_module_code(__name__))
    keys = {name: hash_values("expected goals", name, inputs) for name in producers}
    columns = {name: cache.get(key) if play_count else np.zeros(0, np.float32) for name, key in keys.items()}
    if uncached := [name for name, values in columns.items() if values is None]:
        # scikit-learn is slow to import, and cached values need none of it.
        from threadpoolctl import threadpool_limits

        from salad.shots.models import predict_expected_goals
        from salad.shots.walk_forward import WalkForwardPredictor

        predictor = WalkForwardPredictor(tables, season, cache)
        with threadpool_limits(1):
            for name in uncached:
                columns[name] = np.zeros(play_count, np.float32)
                columns[name][predictor.shots.index] = predict_expected_goals(predictor, name)
                cache.put(keys[name], columns[name])
    return pd.DataFrame(columns, index=pd.RangeIndex(play_count))
