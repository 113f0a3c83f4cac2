"""Builds the feature matrix from the families, with one code path for finished and scheduled games."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from salad.data.tables import Tables
from salad.features.families import FAMILIES
from salad.features.history import History
from salad.features.lineups import Lineups
from salad.features.projected import LineupProjector
from salad.hockey.games import is_on_neutral_ice, split_into_sides

GAME = "game"
GAME_FEATURES = ["neutral_site", "playoff"]


@dataclass(frozen=True)
class MatchupMatrix:
    """A feature matrix with one row per game and pair of candidate starting goalies."""

    features: pd.DataFrame
    game_id: np.ndarray
    probability: np.ndarray
    """The probability that the row's pair of goalies starts. It sums to 1 per game."""

    def average_by_game(self, values: pd.DataFrame) -> pd.DataFrame:
        """Return the `probability`-weighted mean of `values` per game. `values` is aligned with `features`."""
        weighted = values.mul(self.probability, axis=0)
        return weighted.groupby(self.game_id, sort=False).sum(min_count=1).rename_axis("game_id")


class FeatureBlocks(NamedTuple):
    """One family's matrix columns: the home values, the away values, and home minus away."""

    home: pd.DataFrame
    away: pd.DataFrame
    diff: pd.DataFrame


class Featurizer:
    """Computes features for games in `history.season`, from results before each game's `as_of` date."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._families: dict[str, Any] = {}

    def get_family(self, name: str) -> Any:
        """Return the feature family `name`, constructing it on first use."""
        if name not in self._families:
            self._families[name] = FAMILIES[name](self.history)
        return self._families[name]

    @cached_property
    def lineup_projector(self) -> LineupProjector:
        """The `LineupProjector` for the same history."""
        return LineupProjector(self.history)

    def __call__(
        self, games: pd.DataFrame, lineups: Lineups, required: Collection[str] | None = None
    ) -> MatchupMatrix:
        """Return the feature matrix of `games` with `lineups`. Features not in `required` may be omitted."""
        matrix = join_matrices(self.compute_by_family(games, lineups, FAMILIES, required))
        return replace(matrix, features=matrix.features[sort_feature_names(matrix.features.columns.tolist())])

    def compute_by_family(
        self,
        games: pd.DataFrame,
        lineups: Lineups,
        families: Iterable[str],
        required: Collection[str] | None = None,
    ) -> dict[str, MatchupMatrix]:
        """Return the matrix of each of `families`, and that of `GAME_FEATURES` under the key `game`.

        A family that has none of the `required` features is omitted.
        """
        pregame_columns = [*self.history.tables.calendar.columns, "as_of"]
        games = games[pregame_columns].reset_index(drop=True)
        games["neutral_site"] = is_on_neutral_ice(games)
        teams = split_into_sides(games)
        # A side without a known goalie keeps one row, with NaN goalie features.
        goalies = teams.reset_index(names="side").merge(lineups.goalies, how="left").fillna({"chance": 1.0})
        pairs = _list_starter_pairs(goalies)
        # For each value of `Family.per`: the input rows, and each pair's home and away indices into them.
        rows_by_kind = {
            "team": (teams, pairs["side_home"], pairs["side_away"]),
            "starter": (goalies, pairs["goalie_home"], pairs["goalie_away"]),
        }

        blocks: dict[str, Sequence[pd.DataFrame]] = {}
        with threadpool_limits(1):  # makes results independent of the core count
            for name in families:
                statistics = _get_family_statistics(name, required or ())
                if required is not None and not statistics:
                    continue
                family = self.get_family(name)
                rows, home_rows, away_rows = rows_by_kind[family.per]
                values = (
                    family(rows, lineups)
                    if required is None
                    else family.compute_subset(statistics, rows, lineups)
                )
                blocks[name] = build_side_blocks(
                    name, values, home_rows, away_rows, family.get_diff_mask(values.columns)
                )
        blocks[GAME] = [games[GAME_FEATURES].iloc[pairs["side_home"]].add_prefix(f"{GAME}.")]

        probability = (pairs["chance_home"] * pairs["chance_away"]).to_numpy()
        return {
            name: MatchupMatrix(_concat_columns(family_blocks), pairs["game_id"].to_numpy(), probability)
            for name, family_blocks in blocks.items()
        }


def join_matrices(matrices: Mapping[str, MatchupMatrix]) -> MatchupMatrix:
    """Concatenate the columns of `matrices`, as returned by `Featurizer.compute_by_family`."""
    features = _concat_columns([matrix.features for matrix in matrices.values()])
    return replace(matrices[GAME], features=features)


def sort_feature_names(features: Iterable[str]) -> list[str]:
    """Sort `features` into matrix order: team features, starter features, then game features.

    Within each group the order is home, away, diff. It determines which features a seeded sub-model samples.
    """
    families = list(FAMILIES)
    is_starter_family = {name: family.per == "starter" for name, family in FAMILIES.items()}

    def get_sort_key(feature: str) -> tuple[int, ...]:
        family = get_feature_family(feature)
        if family == GAME:
            return (2,)
        side = feature.partition(".")[0]
        return is_starter_family[family], FeatureBlocks._fields.index(side), families.index(family)

    return sorted(features, key=get_sort_key)


def get_feature_family(feature: str) -> str:
    """Return the family segment of the name `feature`, or `game` for one of `GAME_FEATURES`."""
    side, family = feature.split(".")[:2]
    return GAME if side == GAME and family in GAME_FEATURES else family


def get_family_cache_key(history: History, family: str) -> str:
    """Return a hash of the games, weights and source code that `family` depends on in `history`."""
    if family == GAME:
        return history.tables.compute_fingerprint(history.season)
    return history.get_cache_key(FAMILIES.get_module_name(family), "features")


def _concat_columns(blocks: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate row-aligned `blocks` into one float32 DataFrame."""
    names = [name for block in blocks for name in block.columns.tolist()]
    return pd.DataFrame(np.hstack(blocks, dtype=np.float32), columns=names, copy=False)


def _list_starter_pairs(goalies: pd.DataFrame) -> pd.DataFrame:
    """Return each game's home-away pairs of `goalies`, with the `side`, `goalie` index and `chance` of each."""
    starters = goalies[["game_id", "side", "chance"]].reset_index(names="goalie")
    home = starters[goalies["is_home"]]
    away = starters[~goalies["is_home"]]
    return home.merge(away, on="game_id", suffixes=("_home", "_away"))


def _get_family_statistics(family: str, features: Collection[str]) -> set[str]:
    """Return the names in `features` that belong to `family`, without their side and family prefixes."""
    split_names = (feature.split(".", 2) for feature in features)
    return {parts[2] for parts in split_names if parts[1] == family}


def build_side_blocks(
    family: str,
    features: pd.DataFrame,
    home_rows: pd.Series,
    away_rows: pd.Series,
    diff_mask: np.ndarray | slice,
) -> FeatureBlocks:
    """Convert per-team `features` to `home.` and `away.` columns, and `diff.` columns for those in `diff_mask`."""
    values = features.to_numpy(np.float32)
    names = f"{family}." + features.columns.astype(str)
    home = values[home_rows]
    away = values[away_rows]
    return FeatureBlocks(
        home=pd.DataFrame(home, columns="home." + names, copy=False),
        away=pd.DataFrame(away, columns="away." + names, copy=False),
        diff=pd.DataFrame(
            home[:, diff_mask] - away[:, diff_mask], columns="diff." + names[diff_mask], copy=False
        ),
    )


def select_fixtures(tables: Tables, game_ids: Sequence[int] | pd.Series, days_early: int = 0) -> pd.DataFrame:
    """Return the calendar rows of `game_ids`, without results, with an `as_of` date `days_early` before `date`.

    Features use only results from before `as_of`.
    """
    games = tables.calendar[tables.calendar["game_id"].isin(game_ids)]
    return games.assign(as_of=games["date"] - pd.Timedelta(days=days_early)).reset_index(drop=True)
