"""The dataset of any league's games, and the meaning of the built-in feature sets on it."""

import fnmatch
import hashlib
import re
from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from salad.cache import Cache
from salad.features.config import FeatureConfig, select_columns
from salad.features.leak_detection import RESULT_COUNTS, find_leaking_features
from salad.models.member import MARGIN_CAP
from salad.training.dataset import ALL_ROWS, Dataset
from salad.training.league_features import LeagueFeatures, compute_league_features
from salad.training.league_games import LeagueGames
from salad.utils.errors import ConfigError, InputError
from salad.utils.hashing import hash_module_code, hash_values
from salad.utils.workspace import get_shipped_directory
from salad.utils.yaml_files import read_yaml

_SIDE_NAME = re.compile(r"home_(?P<prefixed>.+)|(?P<suffixed>.+)_home")


class LeagueDataset(Dataset):
    """The decisive games of some seasons of a league, with features from its results and the user's columns.

    A tie is a push: it updates the features of later games, but has no row. Here `games` also has each game's
    `game_id` and `elo` forecast, and `margin` is scaled so that the league's cap equals `MARGIN_CAP`.
    """

    max_components = 4  # results measure little but team strength, so later components are noise

    def __init__(
        self, league: LeagueGames, seasons: Sequence[int], feature_config: FeatureConfig, cache: Cache
    ) -> None:
        if feature_config.functions or feature_config.files or feature_config.market:
            raise ConfigError(
                "features.functions, features.files and features.market are for the NHL. "
                f"Add their values to {league.name} as columns."
            )
        key = hash_values("league", league.compute_fingerprint(), hash_module_code(__name__))
        built: LeagueFeatures = cache.fetch(key, lambda: compute_league_features(league.games))
        extras = _name_extra_features(league.extras)
        self.columns = [*built.features, *extras]
        excluded = select_columns(self.columns, feature_config.exclude, "features.exclude")
        leaks = cache.fetch(hash_values(key, "leaks"), lambda: _find_leaks(league, extras))
        _reject_invalid_extras(league.name, extras.drop(columns=excluded, errors="ignore"), leaks)

        margin = league.games["home_score"] - league.games["away_score"]
        games = league.games[["game_id", "season", "date"]].assign(
            home_win=(margin > 0).astype(int),
            margin=margin / built.margin_cap * MARGIN_CAP,
            neutral=league.games["neutral_site"],
            elo=built.elo,
        )
        is_selected = games["season"].isin(seasons) & (margin != 0)
        self.games = games[is_selected].reset_index(drop=True)
        self.closing_line = league.games["closing_line"][is_selected].to_numpy()
        self._features = built.features.join(extras)[is_selected].reset_index(drop=True)
        self._row_hashes = pd.util.hash_pandas_object(self.games, index=False).to_numpy()

    def get_features(self, columns: Sequence[str], rows: np.ndarray | slice = ALL_ROWS) -> pd.DataFrame:
        """Return the named features of the games at `rows`."""
        return self._features[list(columns)].iloc[rows]

    def select_columns(self, patterns: Sequence[str], key: str) -> list[str]:
        """Return the features that match `patterns`, where each built-in set stands for its counterpart."""
        selected = []
        translated: set[str] = set()
        for nhl_patterns, league_patterns in _load_set_translations():
            if nhl_patterns.issubset(patterns):
                translated |= nhl_patterns
                selected += [
                    name for pattern in league_patterns for name in fnmatch.filter(self.columns, pattern)
                ]
        other_patterns = [pattern for pattern in patterns if pattern not in translated]
        return list(dict.fromkeys([*selected, *super().select_columns(other_patterns, key)]))

    def hash_rows(self, rows: np.ndarray, columns: Sequence[str]) -> str:
        """Return a hash of these games' outcomes and of their values of `columns`."""
        values = self._features.to_numpy()[np.ix_(rows, self._features.columns.get_indexer(columns))]
        return hashlib.sha256(self._row_hashes[rows].tobytes() + values.tobytes()).hexdigest()


@cache
def _load_set_translations() -> list[tuple[frozenset[str], list[str]]]:
    """Return the patterns of each built-in feature set, with those that replace them on another league."""
    league_sets = read_yaml(get_shipped_directory("configs") / "leagues" / "sets.yaml")
    return [
        (frozenset(read_yaml(get_shipped_directory("features") / f"{name}.yaml")["features"]), patterns)
        for name, patterns in league_sets.items()
    ]


def _name_extra_features(extras: pd.DataFrame) -> pd.DataFrame:
    """Return `extras` as features: `home_x` and `away_x` give three for `extra.x`, and any other `game.extra.x`."""
    features = {}
    unpaired = list(extras)
    for home in extras:
        if match := _SIDE_NAME.fullmatch(home):
            name = match["prefixed"] or match["suffixed"]
            away = f"away_{name}" if match["prefixed"] else f"{name}_away"
            if away in extras:
                features[f"home.extra.{name}"] = extras[home]
                features[f"away.extra.{name}"] = extras[away]
                features[f"diff.extra.{name}"] = extras[home] - extras[away]
                unpaired = [other for other in unpaired if other not in (home, away)]
    features |= {f"game.extra.{name}": extras[name] for name in unpaired}
    return pd.DataFrame(features, extras.index, dtype=np.float32)


def _find_leaks(league: LeagueGames, extras: pd.DataFrame) -> dict[str, str]:
    """Map each feature in `extras` that depends on its own game's result to a description of what it contains."""
    if extras.columns.empty:
        return {}
    games = league.games
    by_side = []
    for side, other in (("home", "away"), ("away", "home")):
        score, other_score = games[f"{side}_score"], games[f"{other}_score"]
        teams = games[["game_id", "season", "date"]].assign(
            is_home=side == "home", team=games[side], opponent=games[other], playoff=False
        )
        wins = (np.sign(score - other_score) + 1) / 2
        by_side.append(teams.assign(wins=wins, goals_all=score, absolute_margin=abs(score - other_score)))
    sides = pd.concat(by_side, ignore_index=True)

    # A team's feature has a value on both sides. Any other has one observation per game.
    home_values = extras.drop(columns=extras.filter(regex=r"^away\.").columns)
    away_values = extras.filter(regex=r"^away\.").rename(columns=lambda name: name.replace("away", "home", 1))
    values = pd.concat([home_values, away_values], ignore_index=True)
    leaks = find_leaking_features(
        values, sides, sides[[*RESULT_COUNTS, "absolute_margin"]].astype(np.float32)
    )
    leaks |= {name.replace("home", "away", 1): leaks[name] for name in away_values if name in leaks}
    return {name: text.replace("goals all", "score") for name, text in leaks.items()}


def _reject_invalid_extras(source: str, extras: pd.DataFrame, leaks: dict[str, str]) -> None:
    """Raise `InputError` if a column of `extras` is in `leaks`, or would be imputed to a constant."""
    if leaking := [name for name in extras if name in leaks]:
        patterns = dict.fromkeys(f"'*.{name.partition('.')[2]}'" for name in leaking)
        raise InputError(
            f"The feature '{leaking[0]}' of {source} leaks {leaks[leaking[0]]}, which is unavailable before the game. "
            f"Delete the leaking columns, or set features.exclude to [{', '.join(patterns)}]."
        )
    for name, values in extras.filter(regex=r"^(home|away|game)\.").items():
        if values.nunique() == 1 and values.hasnans:
            raise InputError(
                f"The feature '{name}' of {source} is {values.max():g} or empty, so it would be imputed to a constant. "
                "Fill its empty cells, usually with 0."
            )
