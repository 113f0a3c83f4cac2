"""Measures the coverage of a return's 95% interval, on simulated bets.

python -m benchmarks.intervals
"""

import numpy as np
import pandas as pd

from salad.betting.returns import compute_totals
from salad.betting.settlement import compute_profits

TRUE_RETURN = 0.04
PRICE_RANGES = {"evens": (1.9, 1.9), "mixed": (1.4, 3.5), "long shots": (4, 12)}


def simulate_bets(
    count: int, prices: tuple[float, float], top_ups: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return simulated bets with a known expected return, three games a day, each placed `top_ups` times."""
    decimal = rng.uniform(*prices, count)
    is_won = rng.random(count) < (1 + TRUE_RETURN) / decimal
    games = np.arange(count)
    bets = pd.DataFrame(
        {"game_id": games, "date": games // 3, "decimal": decimal, "side": "home", "clv": np.nan}
    )
    bets["result"] = np.where(is_won, "won", "lost")
    bets = bets.loc[bets.index.repeat(top_ups)].reset_index(drop=True)
    bets["stake"] = rng.uniform(1, 3, len(bets))
    return bets.assign(profit=compute_profits(bets))


def estimate_coverage(
    count: int, prices: tuple[float, float], top_ups: int = 1, records: int = 2000
) -> float:
    """Return the share of simulated records whose interval contains the true return."""
    rng = np.random.default_rng(count)
    totals = [compute_totals(simulate_bets(count, prices, top_ups, rng)) for _ in range(records)]
    return np.mean([each["return_low"] <= TRUE_RETURN <= each["return_high"] for each in totals])


if __name__ == "__main__":
    rows = {
        count: {name: estimate_coverage(count, prices) for name, prices in PRICE_RANGES.items()}
        for count in (1, 3, 13, 40, 300)
    }
    print(pd.DataFrame(rows).T.rename_axis("bets").to_string(float_format="{:.1%}".format))
