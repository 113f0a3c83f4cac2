"""The opt-in `market` features: moneylines, each only from the time at which it was known.

Prices change without any game being played, so these features are not cached, and are not in `FAMILIES`.
"""

import numpy as np
import pandas as pd
from scipy.special import logit

from salad.data.odds.consensus import (
    compute_market_p_home,
    filter_preferred_kind,
    get_price_kinds,
    load_market_p_home,
)
from salad.data.tables import Tables
from salad.features.matrix import build_side_blocks
from salad.features.timeline import Timeline
from salad.hockey.calendar import LEAGUE_ZONE
from salad.hockey.games import split_into_sides

MORNING_CUTOFF = pd.Timedelta(hours=12)  # in the league's time zone, on the day of the game
CLOSE_HALF_LIFE_GAMES = 10
CLOSE_PRIOR_GAMES = 1


def compute_market_features(tables: Tables, games: pd.DataFrame) -> pd.DataFrame:
    """Return the market's logits for `games`, which have a default index, as of their `as_of` dates.

    `game.market.open` is the opening line. `game.market.morning` is the last price before noon on the day of the
    game, or else an untimed pre-game price, or else the opening line, which is all that an earlier `as_of` sees.
    `SIDE.market.past_close` is the team's mean closing line in earlier games. No feature has its game's own close.
    """
    prices = tables.read_prices(games["game_id"], "moneyline")
    by_id = games.set_index("game_id")
    noon = (by_id["date"] + MORNING_CUTOFF).dt.tz_localize(LEAGUE_ZONE).dt.tz_convert("UTC")
    cutoff = noon.mask(by_id["start_utc"] < noon, by_id["start_utc"]).reindex(prices["game_id"]).array
    is_open = get_price_kinds(prices).eq("open")
    is_game_day = prices["game_id"].isin(games["game_id"][games["as_of"] >= games["date"]])
    is_known = is_open | (is_game_day & prices["timing"].ne("close") & ~(prices["quoted_utc"] >= cutoff))
    morning = filter_preferred_kind(prices[is_known], ["quote", "pregame", "open"])
    lines = {
        f"game.market.{name}": logit(games["game_id"].map(compute_market_p_home(known)).astype(np.float32))
        for name, known in {"open": prices[is_open], "morning": morning}.items()
    }
    past_close = pd.DataFrame({"past_close": _average_past_closes(tables, split_into_sides(games))})
    blocks = build_side_blocks("market", past_close, games.index, games.index + len(games), slice(None))
    return pd.concat([pd.DataFrame(lines), *blocks], axis=1)


def _average_past_closes(tables: Tables, teams: pd.DataFrame) -> np.ndarray:
    """Return each team's decayed mean closing logit before `as_of`, in this season and the last, or NaN if none."""
    means = np.full(len(teams), np.nan)
    for season, rows in teams.groupby("season").indices.items():
        earlier = tables.games[tables.games["season"].between(season - 1, season)]
        close = logit(load_market_p_home(tables, earlier["game_id"], "close").to_numpy(float))
        timeline = Timeline(
            split_into_sides(earlier).assign(close=np.append(close, -close)).dropna(subset="close"), "team"
        )
        window = timeline.before(teams["team"].iloc[rows], teams["as_of"].iloc[rows])
        terms = timeline.rows[["close"]].assign(weight=1).to_numpy()
        total, weight = window.decayed(terms, CLOSE_HALF_LIFE_GAMES, season).T
        means[rows] = np.where(window.games > 0, total / (weight + CLOSE_PRIOR_GAMES), np.nan)
    return means
