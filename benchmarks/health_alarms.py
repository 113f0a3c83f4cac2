"""How often the nightly checks of the gap and calibration raise an alarm in simulated seasons.

python -m benchmarks.health_alarms
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from salad.service.health import check_accuracy

SEASON_GAMES = 1344
SEASON_COUNT = 100


def simulate_season(seed: int, slope: float = 1.0, noise: float = 0.0) -> pd.DataFrame:
    """Return graded games. The model's signal has the true coefficient `slope`, and `noise` is added to its logit.

    The market knows the true probability, which puts a sound model about 0.003 behind it.
    """
    random = np.random.default_rng(seed)
    signal, unknown, error = random.normal([0.15, 0, 0], [0.38, 0.15, noise], (SEASON_GAMES, 3)).T
    p_true = expit(slope * signal + unknown)
    outcomes = random.random(SEASON_GAMES) < p_true
    return pd.DataFrame({"p_home": expit(signal + error), "market_p_home": p_true, "home_win": outcomes})


def find_breaches(season: pd.DataFrame, games_per_night: int = 7) -> set[str]:
    """Return the checks that are breached on any night of `season`."""
    nights = (season[:count] for count in range(0, len(season) + 1, games_per_night))
    return {check.check for games in nights for check in check_accuracy(games) if check.status == "breach"}


def main() -> None:
    for label, options in {"sound": {}, "no skill": {"slope": 0.0}, "noisy": {"noise": 0.5}}.items():
        alarm_count = sum(
            bool(find_breaches(simulate_season(seed, **options))) for seed in range(SEASON_COUNT)
        )
        print(f"{label}: an alarm in {alarm_count} of {SEASON_COUNT} seasons")


if __name__ == "__main__":
    main()
