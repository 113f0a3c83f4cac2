"""Aggregates each finished game to one row per team, skater, goalie and stint. Features are sums over these rows."""

from collections.abc import Sequence
from typing import Literal, get_args

import pandas as pd

from salad.cache import Cache
from salad.data.tables import Tables
from salad.features.summaries.player_games import (
    predict_expected_stars,
    summarise_goalies,
    summarise_skaters,
    summarise_stints,
)
from salad.features.summaries.team_games import get_xg_columns, read_plays, summarise_teams
from salad.utils.hashing import hash_module_code, hash_values

SummaryKind = Literal["teams", "skaters", "goalies", "stints"]
# The columns that the ratings read, and the format of each shot model's own column.
AVERAGED_COLUMNS = {
    "teams": {"xg_best_for": "{}_adj_for", "xg_best_against": "{}_adj_against"},
    "goalies": {"xg_against": "{}_against"},
}


def summarise_season(
    tables: Tables, season: int, kind: SummaryKind, producers: Sequence[str], cache: Cache
) -> pd.DataFrame:
    """Return the summary of `kind` for the finished games of `season`. A cache miss computes all kinds.

    `producers` names the expected-goals models. A game's rows depend only on that game and earlier dates.
    """
    if (cached := cache.get(_get_cache_key(tables, season, kind, producers))) is not None:
        return cached
    summaries = _compute_summaries(tables, season, producers, cache)
    for name, rows in summaries.items():
        cache.put(_get_cache_key(tables, season, name, producers), rows)
    return summaries[kind]


def is_summarised(tables: Tables, season: int, producers: Sequence[str], cache: Cache) -> bool:
    """Return whether `cache` contains every kind of summary for `season`."""
    return all(_get_cache_key(tables, season, kind, producers) in cache for kind in get_args(SummaryKind))


def average_expected_goals(rows: pd.DataFrame, kind: SummaryKind, producers: Sequence[str]) -> None:
    """Set the teams' `xg_best` or the goalies' `xg_against` in the summary `rows` to the mean over `producers`."""
    for target, template in AVERAGED_COLUMNS.get(kind, {}).items():
        sources = [template.format(name) for name in get_xg_columns(producers)]
        rows[target] = rows[sources].mean(axis=1).fillna(rows[target])


def _get_cache_key(tables: Tables, season: int, kind: SummaryKind, producers: Sequence[str]) -> str:
    """Return the cache key of the summary of `kind` for `season`."""
    return hash_values(
        "summary", season, kind, producers, tables.compute_fingerprint(season), hash_module_code(__name__)
    )


def _compute_summaries(
    tables: Tables, season: int, producers: Sequence[str], cache: Cache
) -> dict[SummaryKind, pd.DataFrame]:
    """Compute every kind of summary for `season`, reading its plays once."""
    games = tables.games[tables.games["season"] == season]
    skaters = tables.read_box_scores("skaters", [season])
    goalies = tables.read_box_scores("goalies", [season])
    plays = read_plays(tables, season, producers, cache)
    teams = summarise_teams(games, skaters, goalies, plays, get_xg_columns(producers))
    stars = predict_expected_stars(tables, season, cache)
    return {
        "skaters": summarise_skaters(skaters, teams, plays).merge(stars, how="left"),
        "goalies": summarise_goalies(goalies, teams, plays, get_xg_columns(producers)).merge(
            stars, how="left"
        ),
        "stints": summarise_stints(games, plays),
        "teams": teams,
    }
