"""Build the slate's text columns: the projected lineups, the news, and the updates since the last run."""

from collections import defaultdict

import pandas as pd

from salad.betting import ledger
from salad.data.tables import Tables
from salad.features.history import History
from salad.features.lineups import LIKELY_PLAYER_PROBABILITY, Lineups
from salad.hockey.games import SIDE_KEY, get_team_codes, split_into_sides

MIN_REPORTED_MOVE = 0.005  # in win probability
_ITEM_SEPARATOR = "; "
_STATUS_PHRASES = {"start": "starts", "expected": "is expected to start"}


def get_player_names(tables: Tables, player_ids: pd.Series) -> pd.Series:
    """Return the name for each of `player_ids`, or `Player ID` if it is not in `tables.players`."""
    return player_ids.map(tables.players["name"]).fillna("Player " + player_ids.astype(str)).astype("str")


def add_names_and_teams(tables: Tables, games: pd.DataFrame, players: pd.DataFrame) -> pd.DataFrame:
    """Return `players` with each one's `name`, and the `team` code of his side in `games`."""
    teams = split_into_sides(games)
    codes = teams[SIDE_KEY].assign(team=get_team_codes(teams))
    return players.assign(name=get_player_names(tables, players["player_id"])).merge(codes)


def build_lineup_table(tables: Tables, games: pd.DataFrame, lineups: Lineups) -> pd.DataFrame:
    """Return the players in `lineups` with their game, side, `team`, `name`, `position` and `chance`."""
    return add_names_and_teams(tables, games, lineups.players)[
        [*SIDE_KEY, "team", "player_id", "name", "position", "chance"]
    ]


def describe_lineups(
    history: History,
    games: pd.DataFrame,
    players: pd.DataFrame,
    reports: pd.DataFrame,
    appearances: pd.DataFrame,
) -> pd.DataFrame:
    """Return the `_goalies`, `_changes` and `_news` text columns for both sides of `games`, indexed by game id.

    `players` comes from `build_lineup_table`, and `reports` has one named report for each player in the news.
    `appearances` has the `game_id`, `team` and `player_id` of the skaters in recent games.
    """
    teams = split_into_sides(games)
    lineups = _group_records_by_side(players)
    last_lineups = _group_records_by_side(_get_last_game_skaters(history, teams, appearances))
    news = _group_records_by_side(reports.merge(teams[[*SIDE_KEY, "team"]]))
    texts: dict[int, dict[str, str]] = defaultdict(dict)
    for side in zip(teams["game_id"], teams["is_home"], strict=True):
        game_id, is_home = side
        prefix = "home" if is_home else "away"
        texts[game_id][f"{prefix}_goalies"] = _describe_starters(lineups[side], news[side])
        texts[game_id][f"{prefix}_changes"] = _describe_lineup_difference(
            lineups[side], last_lineups[side], news[side]
        )
        texts[game_id][f"{prefix}_news"] = _ITEM_SEPARATOR.join(map(_describe_report, news[side]))
    return pd.DataFrame.from_dict(texts, orient="index")


def _get_last_game_skaters(history: History, teams: pd.DataFrame, appearances: pd.DataFrame) -> pd.DataFrame:
    """Return the id and name of each skater in `appearances` from the previous game of each row of `teams`."""
    past = history.teams.before(teams["team"], teams["as_of"])
    last_games = teams[[*SIDE_KEY, "team"]].assign(last_game=past.latest(past.rows["game_id"]))
    in_last_games = appearances[appearances["game_id"].isin(last_games["last_game"])]
    skaters = last_games.merge(in_last_games.rename(columns={"game_id": "last_game"}))
    return skaters.assign(name=get_player_names(history.tables, skaters["player_id"]))


def _group_records_by_side(rows: pd.DataFrame) -> dict[tuple[int, bool], list[dict]]:
    """Return `rows` as lists of dicts keyed by `(game_id, is_home)`. A missing key gives an empty list."""
    groups = defaultdict(list)
    for row in rows.to_dict("records"):
        groups[row["game_id"], row["is_home"]].append(row)
    return groups


def _describe_starters(lineup: list[dict], reports: list[dict]) -> str:
    """Format the goalies in `lineup`, each with his start probability, or `confirmed_ids` if `reports` says so."""
    confirmed_ids = {report["player_id"] for report in reports if report["status"] == "start"}
    starters = []
    for player in lineup:
        if player["position"] == "G":
            label = "confirmed" if player["player_id"] in confirmed_ids else f"{player['chance']:.0%}"
            starters.append(f"{player['name']} {label}")
    return ", ".join(starters) or "unknown"


def _describe_lineup_difference(lineup: list[dict], last_lineup: list[dict], reports: list[dict]) -> str:
    """Format the skaters added to and removed from `last_lineup`, and the players whom `reports` rules out."""
    likely_skaters = {
        player["player_id"]: player["name"]
        for player in lineup
        if player["position"] != "G" and player["chance"] >= LIKELY_PLAYER_PROBABILITY
    }
    last_skaters = {player["player_id"]: player["name"] for player in last_lineup}
    absent_players = {report["player_id"]: report["name"] for report in reports if report["status"] == "out"}
    added_names = [name for player, name in likely_skaters.items() if player not in last_skaters]
    removed_names = [
        name for player, name in (last_skaters | absent_players).items() if player not in likely_skaters
    ]
    differences = []
    if added_names and last_skaters:
        differences.append(f"in: {', '.join(added_names)}")
    if removed_names:
        differences.append(f"out: {', '.join(removed_names)}")
    return _ITEM_SEPARATOR.join(differences)


def _describe_report(report: dict) -> str:
    """Format `report` as the player's name, his status or minutes, and its source in parentheses."""
    phrase = _STATUS_PHRASES.get(report["status"], f"is {report['status']}")
    if pd.notna(report["minutes"]):
        phrase = f"plays {report['minutes']:.3g} minutes"
    return f"{report['name']} {phrase} ({report['source']})"


def split_news_items(game: dict) -> list[str]:
    """Return the items in `away_news` and then `home_news` of `game`, a row of a slate or of the ledger."""
    items = []
    for column in ("away_news", "home_news"):
        if text := game.get(column):
            items += text.split(_ITEM_SEPARATOR)
    return items


def describe_updates(slate: pd.DataFrame, last_entry: ledger.Entry | None) -> list[str]:
    """Return, for each row of `slate`, its differences from the ledger's `last_entry`, or "" if that is None."""
    if last_entry is None:
        return [""] * len(slate)
    previous_games = {game["game_id"]: game for game in last_entry["games"]}
    return [_describe_update(game, previous_games.get(game["game_id"])) for game in slate.to_dict("records")]


def _describe_update(game: dict, previous: dict | None) -> str:
    """Format the news added or removed between `previous` and `game`, and any move of at least `MIN_REPORTED_MOVE`."""
    if previous is None:
        return "a new game"
    news = split_news_items(game)
    previous_news = split_news_items(previous)
    updates = [item for item in news if item not in previous_news]
    updates += [f"no longer: {item}" for item in previous_news if item not in news]
    for label, column in ((game["home"], "p_home"), ("market", "market_p_home")):
        if previous.get(column) is not None and abs(game[column] - previous[column]) >= MIN_REPORTED_MOVE:
            updates.append(f"{label} {previous[column]:.1%} to {game[column]:.1%}")
    return _ITEM_SEPARATOR.join(updates)
