"""Cross-checks the files of one season, and derives its schedule and results from them."""

import numpy as np
import pandas as pd

from salad.data.releases.files import (
    ALL_SERIES,
    GAME_INFO,
    GOALIES,
    SKATERS,
    START_TIMES,
    Archive,
    FileSeries,
    SeasonFile,
)
from salad.hockey import calendar
from salad.hockey.calendar import PLAYOFF, get_game_season, get_game_type
from salad.hockey.games import SIDE_KEY, is_in_home_arena
from salad.hockey.rules import REGULATION_SECONDS
from salad.hockey.teams import TEAMS, get_franchises

SUMMARY_SERIES = (GAME_INFO, START_TIMES, SKATERS, GOALIES)
"""These small files together say which games were played, where, when and with what result."""
MAX_START_OFFSET = pd.Timedelta(days=2)  # from midnight UTC of a game's date
RESULT_COLUMNS = ["game_id", "home_score", "away_score", "decided_in"]


class SeasonFiles:
    """A lazily downloaded `SeasonFile` of each series for one season."""

    def __init__(self, archive: Archive, season: int) -> None:
        self.season = season
        self._has_summary = False
        self._files = {series: SeasonFile(archive, series, season) for series in ALL_SERIES}

    def __getitem__(self, series: FileSeries) -> SeasonFile:
        return self._files[series]

    def get_loaded_rows(self, series: FileSeries) -> pd.DataFrame:
        """Return the rows that have been read so far, without downloading anything."""
        return self[series].load_rows(requested=())

    def load_summary(self) -> None:
        """Load the `SUMMARY_SERIES`, and try a second copy of any file that lacks a game that another has."""
        if self._has_summary:
            return
        self._has_summary = True
        for series in SUMMARY_SERIES:
            self[series].load_rows()
        played = set(self.get_played_dates().index)
        for series in SUMMARY_SERIES:
            self[series].load_rows(played)

    def get_played_dates(self) -> pd.Series:
        """Return the date of each game that has a score or a box score in the files, by game id."""
        dated = [
            self.get_loaded_rows(series)[["game_id", "date"]].drop_duplicates()
            for series in (GAME_INFO, GOALIES, SKATERS)
        ]
        games = pd.concat(dated).dropna().drop_duplicates("game_id")
        in_season = games["date"].dt.year.between(self.season, self.season + 1)
        return games[in_season].set_index("game_id")["date"]

    def get_due_dates(self) -> pd.Series:
        """Return the date of each game that any file shows to have been played or to be past its start."""
        starts = self.get_loaded_rows(START_TIMES).set_index("game_id")["start_utc"]
        starts = starts[(starts <= calendar.now()) & (starts.dt.year >= self.season)]
        dates = starts.dt.tz_convert(calendar.LEAGUE_ZONE).dt.tz_localize(None).dt.normalize()
        return self.get_played_dates().combine_first(dates)

    def build_fixtures(self, other_games: pd.DataFrame) -> pd.DataFrame:
        """Return rows of the `schedule` table for the games that the files describe in full.

        No file marks neutral sites. A game outside its host's arena, going by the `home` and `venue` of this
        season's games and of `other_games`, is taken to be one. Its time zone is unknown.
        """
        info = self.get_loaded_rows(GAME_INFO)
        games = info.drop(columns=["home_score", "away_score"]).merge(self.get_loaded_rows(START_TIMES))
        delay = games["start_utc"].dt.tz_localize(None) - games["date"]
        times_agree = delay.between(pd.Timedelta(0), MAX_START_OFFSET)
        in_season = games["date"].dt.year.between(self.season, self.season + 1)
        games = games[times_agree & in_season & games["home"].isin(TEAMS) & games["away"].isin(TEAMS)]
        at_home = is_in_home_arena(
            games, pd.concat([info[["home", "venue"]], other_games[["home", "venue"]]])
        )
        home_zones = games["home"].map({code: team.timezone for code, team in TEAMS.items()})
        return games.assign(
            season=self.season,
            playoff=get_game_type(games["game_id"]) == PLAYOFF,
            neutral_site=~at_home,
            venue_timezone=home_zones.where(at_home),
        )

    def infer_results(self) -> pd.DataFrame:
        """Return the scores and `decided_in` of the games on which the files agree."""
        if self.get_loaded_rows(GAME_INFO).empty:
            return pd.DataFrame(columns=RESULT_COLUMNS)
        return infer_results(
            self.get_loaded_rows(GAME_INFO), self.get_loaded_rows(SKATERS), self.get_loaded_rows(GOALIES)
        )


def infer_results(games: pd.DataFrame, skaters: pd.DataFrame, goalies: pd.DataFrame) -> pd.DataFrame:
    """Return the `RESULT_COLUMNS` of those `games` that no box score contradicts and whose manner of decision is shown.

    No file says how a game was decided. A goalie's time or overtime loss shows that it went past 60 minutes, and
    level sums of the skaters' goals show a shootout. A win by two goals or more needs neither.
    """
    games = games.set_index("game_id")
    margin = games["home_score"] - games["away_score"]
    is_close = margin.abs() == 1
    goals = _sum_goals_by_side(skaters).reindex(games.index)
    has_skaters = goals["home"].notna()
    has_goalies = games.index.isin(goalies["game_id"])

    past_regulation = is_close & games.index.isin(_find_overtime_games(goalies))
    shootout = past_regulation & goals["home"].eq(goals["away"])
    decided_in = np.select([shootout, past_regulation], ["SO", "OT"], "REG")
    results = games.assign(decided_in=decided_in).reset_index()

    is_determined = ~is_close | (has_goalies & (has_skaters | ~past_regulation))
    goals_agree = _compute_unattributed_goals(results, skaters).eq(0).all(axis=1)
    winners = goalies[goalies["decision"].eq("W")]
    wrong_winners = winners["game_id"][winners["is_home"] != winners["game_id"].map(margin > 0)]
    wrong_teams = _find_team_mismatches(skaters, results) | _find_team_mismatches(goalies, results)
    is_contradicted = (has_skaters & ~goals_agree) | games.index.isin([*wrong_winners, *wrong_teams])
    return results.loc[(is_determined & ~is_contradicted).to_numpy(), RESULT_COLUMNS]


def filter_consistent_skaters(skaters: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Return the lines of the games in `results` whose teams and goals they match.

    A game may have one goal that no skater scored, since goalies sometimes do.
    """
    unattributed = _compute_unattributed_goals(results, skaters)
    is_consistent = unattributed.ge(0).all(axis=1) & unattributed.sum(axis=1).le(1)
    games = set(is_consistent.index[is_consistent]) - _find_team_mismatches(skaters, results)
    return skaters[skaters["game_id"].isin(games)]


def filter_consistent_goalies(goalies: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Return the lines of the games in `results` whose teams they match, and in which they allow no extra goal."""
    lines = goalies.merge(results[["game_id", "home_score", "away_score"]])
    lines["allowed"] = lines["shots_against"] - lines["saves"]
    lines["opponent_score"] = lines["away_score"].where(lines["is_home"], lines["home_score"])
    teams = lines.groupby(SIDE_KEY, as_index=False).agg({"allowed": "sum", "opponent_score": "first"})
    too_many_goals = teams["game_id"][teams["allowed"] > teams["opponent_score"]]
    games = set(results["game_id"]) - set(too_many_goals) - _find_team_mismatches(goalies, results)
    return goalies[goalies["game_id"].isin(games)]


def _find_overtime_games(goalies: pd.DataFrame) -> set[int]:
    seconds_in_net = goalies.groupby(SIDE_KEY)["toi_seconds"].sum().groupby("game_id").max()
    long_games = seconds_in_net.index[seconds_in_net > REGULATION_SECONDS]
    overtime_losses = goalies["game_id"][goalies["decision"].eq("O")]
    return {*long_games, *overtime_losses}


def _sum_goals_by_side(skaters: pd.DataFrame) -> pd.DataFrame:
    goals = skaters[["game_id", "goals"]]
    home = goals[skaters["is_home"]].groupby("game_id")["goals"].sum()
    away = goals[~skaters["is_home"]].groupby("game_id")["goals"].sum()
    return pd.DataFrame({"home": home, "away": away})


def _compute_unattributed_goals(results: pd.DataFrame, skaters: pd.DataFrame) -> pd.DataFrame:
    """Return each side's score less its skaters' goals, by game. A shootout's deciding goal does not count."""
    results = results.set_index("game_id")
    scores = pd.DataFrame({"home": results["home_score"], "away": results["away_score"]}, dtype=float)
    before_shootout = scores.mask(results["decided_in"].eq("SO"), scores.min(axis=1), axis=0)
    return before_shootout - _sum_goals_by_side(skaters).reindex(results.index)


def _find_team_mismatches(lines: pd.DataFrame, games: pd.DataFrame) -> set[int]:
    """Return the games in which a line belongs to a known team other than the one that played on its side."""
    teams = lines[[*SIDE_KEY, "team"]].drop_duplicates().merge(games[["game_id", "home", "away"]])
    expected = teams["home"].where(teams["is_home"], teams["away"])
    seasons = get_game_season(teams["game_id"])
    is_other = teams["team"].isin(TEAMS) & get_franchises(teams["team"], seasons).ne(
        get_franchises(expected, seasons)
    )
    return set(teams["game_id"][is_other])
