"""Build a team's profile: its rating, its results with their forecasts, its playoff odds and its lineup."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.betting import ledger
from salad.config.loading import ConfigSource
from salad.config.schema import Config
from salad.config.settings import load_workspace_config
from salad.data.store import OpenWorkspace, open_workspace
from salad.features.lineups import Lineups
from salad.features.matrix import select_fixtures
from salad.forecast.game_preview import list_results
from salad.forecast.lineup_overrides import load_saved_overrides
from salad.forecast.lineup_summary import get_player_names
from salad.forecast.player_news import DayNews
from salad.forecast.ratings import Ratings, find_team, load_ratings, resolve_ratings_day
from salad.forecast.season import simulate_season
from salad.forecast.season.state import build_league_table
from salad.hockey import calendar
from salad.hockey.calendar import Day
from salad.hockey.games import SIDE_KEY, split_into_sides
from salad.training.feature_matrix import build_projected_matrices
from salad.training.schedule import group_by_period
from salad.training.stored_model import load_or_train_model
from salad.training.workers import Workers
from salad.utils.errors import NotEnoughDataError
from salad.utils.workspace import Home

ODDS_INTERVAL_DAYS = 21
ODDS_RUNS = 2000
log = logging.getLogger("salad")


class TeamSeason(NamedTuple):
    """One team's season to date: its rating, games, projected lineup and player news."""

    rating: pd.Series
    """Its row of the team ratings, with its `rank` and its record.

    The record is `wins`, `losses`, `overtime_losses`, `points`, `playoff_wins` and `playoff_losses`.
    """
    games: pd.DataFrame
    """Each game played: the score, the pre-game `p_win`, its `xg_share`, and its rating `k` afterwards."""
    lineup: pd.DataFrame
    """The players for its next game, each with his `chance` of playing and his `war`."""
    news: pd.DataFrame


def team_season(
    team: str, day: Day = None, config: ConfigSource | None = None, home: Home = None
) -> TeamSeason:
    """Return a team's rating, results, projected lineup and news for the current season.

    Parameters
    ----------
    team : str
        The team's code or name.
    day : str or date, optional
        Only games before this day are used. Default: all stored games.
    config : str, path or Config, optional
        A preset name, a YAML file or a loaded config. By default, the config in `settings`.
    home : path, optional
        The workspace directory.

    Returns
    -------
    TeamSeason
        A named tuple. `rating` is the team's row of `ratings`, with its `rank` and record. `games` has `game_id`,
        `date`, `opponent`, `goals_for`, `goals_against`, `won`, `p_win`, `xg_for`, `xg_against`, `xg_share` and `k`.
        `lineup` has `player_id`, `name`, `position`, `chance` and `war`. `news` has the reports on its players.

    Examples
    --------
    >>> team = salad.load_tables().games["home"].iloc[-1]
    >>> salad.team_season(team, config="lean").lineup.columns.tolist()
    ['player_id', 'name', 'position', 'chance', 'war']
    """
    loaded_config = load_workspace_config(config, home=home)
    with open_workspace(home) as workspace:
        league_ratings = load_ratings(
            workspace, resolve_ratings_day(workspace.tables, day), loaded_config.features
        )
        franchise = find_team(league_ratings, team)
        code = league_ratings.codes[franchise]
        league_ratings.warn_of_missing_rosters(code)
        table = build_league_table(workspace.tables, league_ratings.season, league_ratings.day)
        forecasts = load_season_forecasts(workspace, loaded_config, league_ratings)
        return TeamSeason(
            rank_teams(league_ratings).join(table.set_index("team")).loc[code],
            build_team_results(league_ratings, franchise, forecasts),
            *project_team_lineup(workspace, league_ratings, franchise),
        )


def load_season_forecasts(workspace: OpenWorkspace, config: Config, league_ratings: Ratings) -> pd.Series:
    """Return `p_home` by game id for `league_ratings.played_games`, from the ledger or else a replay."""
    played = league_ratings.played_games
    issued = load_issued_p_home(workspace, played)
    games = select_fixtures(workspace.tables, played["game_id"][~played["game_id"].isin(issued.index)])
    forecasts = [issued]
    try:
        for rows in group_by_period(config, games).values():
            forecasts.append(_replay_forecasts(workspace, config, games.iloc[rows]))
    except NotEnoughDataError:
        log.warning(
            "There are too few earlier seasons to forecast the games of season %d.", league_ratings.season
        )
    return pd.concat(forecasts)


def load_issued_p_home(workspace: OpenWorkspace, games: pd.DataFrame) -> pd.Series:
    """Return the ledger's last `p_home` before puck drop, by game id, for those of `games` that have one."""
    entries = ledger.read_forecast_index(workspace, workspace.cache)
    issued = ledger.extract_forecasts([entry for entry in entries if entry["kind"] == "forecast"])
    issued = issued.merge(games[["game_id", "date", "start_utc"]])
    return (
        issued[issued["issued_utc"] < issued["start_utc"]].groupby("game_id")["p_home"].last().astype(float)
    )


def _replay_forecasts(workspace: OpenWorkspace, config: Config, games: pd.DataFrame) -> pd.Series:
    """Return `p_home` with projected lineups for past `games`, which must all be in one refit period."""
    model, _ = load_or_train_model(workspace, config, games["date"].iloc[0], Workers())
    winner = model.winner
    (matrix,) = build_projected_matrices(
        workspace.tables, config.features, [games], winner.columns, workspace.cache, Workers()
    )
    return matrix.average_by_game(winner.predict(matrix.features))["stack"]


def rank_teams(league_ratings: Ratings) -> pd.DataFrame:
    """Return the team ratings with each one's `rank` by strength, indexed by team code."""
    teams = league_ratings.teams
    return teams.assign(rank=np.arange(len(teams)) + 1).set_index("team", drop=False)


def build_team_results(league_ratings: Ratings, team: str, forecasts: pd.Series) -> pd.DataFrame:
    """Return the games of the franchise `team` before `league_ratings.day`, with `forecasts` from its side."""
    games = list_results(league_ratings.played_games)
    games = games[games["team"] == team].reset_index(drop=True)
    p_home = games["game_id"].map(forecasts)
    xg = games[SIDE_KEY].merge(league_ratings.history.teams.rows[[*SIDE_KEY, "xg_all_for", "xg_all_against"]])
    next_day_queries = games.assign(as_of=games["date"] + pd.Timedelta(days=1))
    return games.drop(columns=["team", "code"]).assign(
        p_win=p_home.where(games["is_home"], 1 - p_home),
        xg_for=xg["xg_all_for"],
        xg_against=xg["xg_all_against"],
        xg_share=xg["xg_all_for"] / (xg["xg_all_for"] + xg["xg_all_against"]),
        k=league_ratings.featurizer.get_family("rating").compute_features(next_day_queries)["k"],
    )


def sum_team_scoring(league_ratings: Ratings, team: str) -> pd.DataFrame:
    """Return each skater's regular-season `games`, `goals`, `assists` and `points` for the franchise `team`.

    `team_games` is the number of the team's games that have a box score.
    """
    tables = league_ratings.tables
    sides = split_into_sides(league_ratings.played_games).query("team == @team and not playoff")
    skaters = tables.read_box_scores("skaters", [league_ratings.season]).merge(sides[SIDE_KEY])
    totals = skaters.assign(games=1).groupby("player_id", as_index=False)[["games", "goals", "assists"]].sum()
    totals = totals.assign(
        points=totals["goals"] + totals["assists"],
        team_games=skaters["game_id"].nunique(),
        name=get_player_names(tables, totals["player_id"]),
    )
    return totals.sort_values(["points", "goals"], ascending=False, ignore_index=True)


def project_team_lineup(
    workspace: OpenWorkspace, league_ratings: Ratings, team: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the `TeamSeason.lineup` and the `TeamSeason.news` of the franchise `team`."""
    lineups, reports = _project_lineups_with_news(workspace, league_ratings, team)
    news = reports.assign(name=get_player_names(workspace.tables, reports["player_id"]))
    return _build_lineup_with_war(league_ratings, lineups, team), news


def _project_lineups_with_news(
    workspace: OpenWorkspace, league_ratings: Ratings, team: str
) -> tuple[Lineups, pd.DataFrame]:
    """Return the league's lineups projected with the reports on `team`, and those reports. A past day has none."""
    if league_ratings.day < calendar.today():
        return league_ratings.lineups, pd.DataFrame(
            columns=["player_id", "team", "status", "until", "source"]
        )
    day_news = DayNews(workspace.tables, league_ratings.day, live=True)
    reports = day_news.select_reports(
        day_news.resolve_overrides([]), load_saved_overrides(workspace, league_ratings.day)
    )
    team_of_player = reports["team"].fillna(reports["player_id"].map(day_news.team_of))
    reports = reports[team_of_player == team]
    if reports.empty:
        return league_ratings.lineups, reports
    return league_ratings.teams_on_day.project_lineups(day_news.build_lineup_overrides(reports)), reports


def _build_lineup_with_war(league_ratings: Ratings, lineups: Lineups, team: str) -> pd.DataFrame:
    """Return the players of `team` in `lineups` with their names and WAR, sorted by position and WAR."""
    players = lineups.players
    players = players[players["team"] == team]
    player_ratings = pd.concat([league_ratings.skaters, league_ratings.goalies]).drop_duplicates("player_id")
    players = players.assign(
        name=get_player_names(league_ratings.tables, players["player_id"]),
        war=players["player_id"].map(player_ratings.set_index("player_id")["war"]),
    )
    players = players.sort_values(["position", "war"], ascending=[True, False], ignore_index=True)
    return players[["player_id", "name", "position", "chance", "war"]]


def playoff_odds_by_date(
    day: Day = None, config: ConfigSource | None = None, home: Home = None
) -> pd.DataFrame:
    """Return each team's playoff odds at three-week intervals of the season, from 2,000 runs each.

    Parameters
    ----------
    day : str or date, optional
        The last date. Default: the day after the last stored game, or today if that is later.
    config : str, path or Config, optional
        A preset name, a YAML file or a loaded config. By default, the config in `settings`.
    home : path, optional
        The workspace directory.

    Returns
    -------
    pandas.DataFrame
        The columns `date`, `team`, `p_playoffs` and `expected_points`.

    Examples
    --------
    The workspace must hold a season with all of the league's teams.

    >>> odds = salad.playoff_odds_by_date(config="lean")  # doctest: +SKIP
    >>> odds.pivot(index="date", columns="team", values="p_playoffs")  # doctest: +SKIP
    """
    with open_workspace(home) as workspace:
        league_ratings = load_ratings(
            workspace,
            resolve_ratings_day(workspace.tables, day),
            load_workspace_config(config, home=home).features,
        )
        return simulate_odds_by_date(workspace, league_ratings)


def simulate_odds_by_date(workspace: OpenWorkspace, league_ratings: Ratings) -> pd.DataFrame:
    """Return each team's `p_playoffs` and `expected_points` every `ODDS_INTERVAL_DAYS` up to `league_ratings.day`."""
    regular_dates = league_ratings.season_games["date"][~league_ratings.season_games["playoff"]]
    last_day = min(league_ratings.day, regular_dates.max() + pd.Timedelta(days=1))
    first_rated_day = workspace.tables.games["date"].min() + pd.Timedelta(days=1)
    first_day = min(max(regular_dates.min(), first_rated_day), last_day)
    odds = []
    for day in pd.date_range(first_day, last_day, freq=f"{ODDS_INTERVAL_DAYS}D").union([last_day]):
        day_ratings = league_ratings if day == league_ratings.day else league_ratings.copy_for_day(day)
        strengths, home_edge = day_ratings.get_simulation_inputs()
        odds.append(simulate_season(workspace.tables, day, strengths, home_edge, ODDS_RUNS).assign(date=day))
    return pd.concat(odds, ignore_index=True)[["date", "team", "p_playoffs", "expected_points"]]
