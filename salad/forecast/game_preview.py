"""What is known of a game's two teams before it: their form, goalies, earlier meetings and playoff series."""

from typing import NamedTuple

import pandas as pd

from salad.data.tables import Tables
from salad.forecast.goalie_records import GOALIE_COUNTS, load_goalie_games
from salad.hockey.calendar import FINAL_ROUND, IDS_PER_SERIES, get_series_id
from salad.hockey.games import get_opponent_codes, get_team_codes, split_into_sides
from salad.hockey.rules import SERIES_WINS

FORM_GAMES = 10
_SERIES_NUMBERS_PER_ROUND = 10
_QUALIFYING_ROUND = 0  # played only in 2020


class GamePreview(NamedTuple):
    """The games of a season that were played before a fixture's date."""

    recent_results: dict[str, pd.DataFrame]
    """Each team's last `FORM_GAMES` rows of `list_results`, oldest first, by team code."""
    meetings: pd.DataFrame
    """The games between the two teams."""
    goalie_totals: pd.DataFrame
    """Each goalie's regular-season `games` and `GOALIE_COUNTS`, indexed by `player_id`."""


def build_game_preview(tables: Tables, fixture: pd.Series) -> GamePreview:
    """Return the preview of `fixture`, a row of `tables.calendar`."""
    games = tables.games
    games = games[(games["season"] == fixture["season"]) & (games["date"] < fixture["date"])]
    codes = [fixture["away"], fixture["home"]]
    results = list_results(games)
    goalie_games = load_goalie_games(tables, int(fixture["season"]))
    goalie_games = goalie_games[goalie_games["game_id"].isin(games["game_id"][~games["playoff"]])]
    return GamePreview(
        recent_results={code: results[results["code"] == code].tail(FORM_GAMES) for code in codes},
        meetings=games[games["home"].isin(codes) & games["away"].isin(codes)],
        goalie_totals=goalie_games.assign(games=1).groupby("player_id")[["games", *GOALIE_COUNTS]].sum(),
    )


def list_results(games: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each side of the finished `games`, sorted by date.

    It has the franchise as `team`, that season's `code` and `opponent` code, `goals_for`, `goals_against` and `won`.
    """
    sides = split_into_sides(games).sort_values("date", ignore_index=True)
    results = sides[["game_id", "season", "date", "playoff", "is_home", "decided_in", "team"]].assign(
        code=get_team_codes(sides),
        opponent=get_opponent_codes(sides),
        goals_for=sides["home_score"].where(sides["is_home"], sides["away_score"]),
        goals_against=sides["away_score"].where(sides["is_home"], sides["home_score"]),
    )
    return results.assign(won=results["goals_for"] > results["goals_against"])


def describe_series(tables: Tables, game: pd.Series) -> str:
    """Format the playoff series score before `game`, or after it if it is `final`. Return "" if there is none."""
    games = tables.games
    is_same_series = get_series_id(games["game_id"]) == get_series_id(game["game_id"])
    earlier = games[is_same_series & (games["game_id"] < game["game_id"])]
    codes = {game["home"], game["away"]}
    # A round-robin group shares one series id.
    is_one_matchup = {*games["home"][is_same_series], *games["away"][is_same_series]} <= codes
    is_complete = len(earlier) == game["game_id"] % IDS_PER_SERIES - 1
    if not (game["playoff"] and is_one_matchup and is_complete):
        return ""
    winners = earlier["home"].where(earlier["home_score"] > earlier["away_score"], earlier["away"]).tolist()
    if game.get("final"):
        winners.append(game["home"] if game["home_score"] > game["away_score"] else game["away"])
    if not winners:
        return ""
    leader = max(codes, key=winners.count)
    wins = winners.count(leader)
    score = f"{wins}\N{EN DASH}{len(winners) - wins}"
    if 2 * wins == len(winners):
        return f"Series tied {score}"
    is_qualifier = _get_playoff_round(game["game_id"]) == _QUALIFYING_ROUND  # a best-of-five
    return f"{leader} {'wins' if wins == SERIES_WINS - is_qualifier else 'leads'} the series {score}"


def describe_playoff_round(fixture: pd.Series) -> str:
    """Format the playoff round and game number encoded in the id of `fixture`, or "" for a regular-season game."""
    if not fixture["playoff"]:
        return ""
    game_id = int(fixture["game_id"])
    playoff_round = _get_playoff_round(game_id)
    if playoff_round == _QUALIFYING_ROUND:
        return "Playoff qualifiers"
    name = "Stanley Cup Final" if playoff_round == FINAL_ROUND else f"Playoffs, round {playoff_round}"
    return f"{name}, game {game_id % IDS_PER_SERIES}"


def _get_playoff_round(game_id: int) -> int:
    return get_series_id(game_id) // _SERIES_NUMBERS_PER_ROUND % 10
