"""Combine the user's lineup overrides and the feeds' reports into the input of the lineup projection."""

import logging
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from salad.data.rosters import TeamMembership
from salad.data.schemas import INJURIES, SCRATCHES
from salad.data.tables import Tables
from salad.features.lineups import DEFENCE_MINUTES, FORWARD_MINUTES, LineupOverrides
from salad.forecast.freshness import MAX_GAME_DURATION
from salad.forecast.lineup_overrides import LineupOverride
from salad.hockey import calendar
from salad.hockey.games import split_into_sides
from salad.hockey.player_names import find_player
from salad.hockey.rules import SKATERS_DRESSED
from salad.hockey.teams import find_franchises
from salad.utils.errors import InputError

RECENT_GOALIE_DAYS = 30
MAX_FEED_AGE = pd.Timedelta(days=3)
USER_SOURCE = "you"
NO_ROSTER_WARNING = "no roster and no game this season, so last season's lineup is used"
REPORT_COLUMNS = ["player_id", "team", "status", "until", "source", "seen_utc", "minutes"]
MIN_MINUTES = 1
MAX_MINUTES = 40
TYPICAL_GAME_DURATION = pd.Timedelta(hours=3)
# The share of skaters on ESPN's injury list who played, on 26 days of autumn 2026. Of those listed as out with a
# later return date, 6 of 834 played. That is below the projection's minimum probability, so they are ruled out.
P_PLAY_RETURN_DUE = 12 / 32
P_PLAY_DAY_TO_DAY = 45 / 123
_MAX_MINUTES_RATIO = 1.1  # the overrides of a full lineup may slightly exceed the average total
# If feeds disagree about a player, the report with the lowest value is used.
_SCRATCH_PRECEDENCE = -1
_STATUS_PRECEDENCE = {"start": 0, "out": 1, "expected": 2, "doubtful": 3, "in": 4}
log = logging.getLogger("salad")


def is_live_day(tables: Tables, day: pd.Timestamp) -> bool:
    """Return whether rosters and stored news apply: `day` is today or later, or a game may be in progress."""
    without_result = tables.schedule[tables.schedule["date"] == day]
    may_be_in_progress = without_result["start_utc"] > calendar.now() - MAX_GAME_DURATION
    return bool(day >= calendar.today() or may_be_in_progress.any())


class DayNews(TeamMembership):
    """Each player's team on `day`, with the feeds' reports on his availability.

    The feeds are read only if `live` is true, because a past day is replayed without news.
    """

    def __init__(self, tables: Tables, day: pd.Timestamp, live: bool) -> None:
        super().__init__(tables, day, live)
        self.tables = tables
        self.day = day
        self.live = live
        self.playing_teams = set(split_into_sides(tables.calendar[tables.calendar["date"] == day])["team"])

    def resolve_overrides(self, lineup_overrides: Sequence[LineupOverride]) -> pd.DataFrame:
        """Resolve the names in `lineup_overrides` to rows of `player_id`, `status`, `until`, `team` and `minutes`.

        Raise `InputError` if an override is invalid or conflicts with another.
        """
        rows = []
        explicit_teams: dict[int, str] = {}
        for override in lineup_overrides:
            try:
                player_id, team = self._resolve_player_and_team(override, explicit_teams)
                self._validate_override(override, player_id, team)
            except InputError as error:
                raise InputError(f"{override.origin}{error}") from None
            rows.append((player_id, override.status, override.until, team, override.minutes))
        resolved = pd.DataFrame(rows, columns=["player_id", "status", "until", "team", "minutes"])
        resolved = resolved.astype({"player_id": int, "team": "str", "minutes": float})

        # One override may set a skater's status, and another his minutes.
        first_minutes = resolved.groupby("player_id")["minutes"].transform("first")
        resolved = resolved.fillna({"minutes": first_minutes}).drop_duplicates()
        self._reject_conflicts(resolved)
        self._validate_lineup_limits(resolved)
        return resolved

    def _resolve_player_and_team(
        self, override: LineupOverride, explicit_teams: dict[int, str]
    ) -> tuple[int, str | None]:
        """Return the player id and franchise code for `override`, and record its `team` in `explicit_teams`."""
        explicit_team = self._find_team(override.team) if override.team else None
        preferred = self.team_of[self.team_of == explicit_team] if explicit_team else self.team_of
        if override.status == "start":
            preferred = preferred[self.players["position"].reindex(preferred.index) == "G"]
        player_id = find_player(self.players, override.player, prefer=preferred.index)
        if explicit_team:
            explicit_teams[player_id] = explicit_team
        return player_id, explicit_teams.get(player_id) or self.team_of.get(player_id)

    def _find_team(self, name: str) -> str:
        """Return the franchise code for the team `name`, or raise `InputError` if there is no unique match."""
        known_teams = self.playing_teams | set(self.team_of)
        team = find_franchises(pd.Series([name]), known_teams, calendar.get_season(self.day)).iloc[0]
        if pd.isna(team):
            raise InputError(f"'{name}' is not a team.")
        return team

    def _validate_override(self, override: LineupOverride, player_id: int, team: str | None) -> None:
        """Raise `InputError` if `override` is invalid for the position of `player_id` or for `team`."""
        name, position = self.players.loc[player_id, ["name", "position"]]
        status, minutes = override.status, override.minutes
        if status == "start" and position != "G":
            raise InputError(f"{name} is not a goalie, so status='start' is invalid.")
        if minutes is not None and (position == "G" or status != "in"):
            raise InputError(
                f"minutes requires a skater with status='in', but {name} has {position=} and {status=}."
            )
        if minutes is not None and not MIN_MINUTES <= minutes <= MAX_MINUTES:
            raise InputError(
                f"{name}'s minutes must be from {MIN_MINUTES} to {MAX_MINUTES}, not {minutes:g}."
            )
        if status != "out" and override.until is not None:
            raise InputError(f"until requires status='out', but {name} has {status=}.")
        if status != "out" and team is None:
            raise InputError(f"{name} has no known team. Specify one, as in '{name} for TOR'.")
        if team is None:
            log.warning("%s%s is on no team, so status='out' has no effect.", override.origin, name)
        if status == "start" and team not in self.playing_teams:
            raise InputError(
                f"{name}'s team, {team}, has no game on {self.day:%Y-%m-%d}. If he has moved, specify the new team."
            )

    def _reject_conflicts(self, lineup_overrides: pd.DataFrame) -> None:
        """Raise `InputError` if `lineup_overrides` has two rows for one player, or two starters for one team."""
        names = self.players["name"]
        duplicates = lineup_overrides[lineup_overrides.duplicated("player_id", keep=False)]
        for player_id, rows in duplicates.groupby("player_id"):
            field = rows.columns[rows.nunique(dropna=False) > 1][0]
            first, second = (
                "None" if pd.isna(value) else repr(str(value).removesuffix(" 00:00:00"))
                for value in rows[field].drop_duplicates().iloc[:2]
            )
            raise InputError(
                f"Conflicting lineup overrides for {names[player_id]}: {field}={first} and {field}={second}."
            )
        for team, starters in lineup_overrides.query("status == 'start'").groupby("team")["player_id"]:
            if len(starters) > 1:
                raise InputError(f"{' and '.join(names[starters])} cannot both start for {team}.")

    def _validate_lineup_limits(self, lineup_overrides: pd.DataFrame) -> None:
        """Raise `InputError` if `lineup_overrides` gives a team too many skaters, or a position too many minutes."""
        skaters = lineup_overrides[lineup_overrides["status"].eq("in") & ~self._is_goalie(lineup_overrides)]
        skater_counts = skaters["team"].value_counts()
        if skater_counts.gt(SKATERS_DRESSED).any():
            raise InputError(
                f"{skater_counts.max()} skaters are in for {skater_counts.idxmax()}, "
                f"but the maximum is {SKATERS_DRESSED}."
            )
        is_defence = skaters["player_id"].map(self.players["position"]).eq("D")
        for (team, defence), minutes in skaters.groupby(["team", is_defence])["minutes"].sum().items():
            group, total_minutes = (
                ("defencemen", DEFENCE_MINUTES) if defence else ("forwards", FORWARD_MINUTES)
            )
            if minutes > total_minutes * _MAX_MINUTES_RATIO:
                raise InputError(
                    f"{team}'s {group} are given {minutes:g} minutes, but share about {total_minutes}."
                )

    def _is_goalie(self, rows: pd.DataFrame) -> pd.Series:
        """Return whether the `player_id` in each of `rows` is a goalie."""
        return rows["player_id"].map(self.players["position"]).eq("G")

    def select_reports(self, new_overrides: pd.DataFrame, saved_overrides: pd.DataFrame) -> pd.DataFrame:
        """Return one report for each player, with at most one starter for each team.

        `new_overrides` take precedence over `saved_overrides`, which are sorted newest first, and both over the feeds.
        """
        reports = self._merge_reports(new_overrides, saved_overrides, self._feed_reports)
        starters = reports[reports["status"].isin(["start", "expected"])]
        superseded = starters.index[starters["team"].duplicated()]
        return reports.drop(superseded).reset_index(drop=True)

    def select_season_reports(
        self, new_overrides: pd.DataFrame, saved_overrides: pd.DataFrame
    ) -> pd.DataFrame:
        """Return one report for each player as `select_reports` does, with the injury list as the only feed.

        `until` is the last day of the absence. It is NaT if the injury list has no return date, or a past one.
        `p_play` is the probability that a doubtful player plays during it.
        """
        # A player may have been traded since his absence was saved.
        is_on_roster = saved_overrides["player_id"].isin(self.squads["player_id"])
        saved_team = saved_overrides["team"].mask(is_on_roster & saved_overrides["status"].eq("out"))

        return_date = self._injury_list["until"]
        last_day_out = (
            (return_date - pd.Timedelta(days=1)).clip(lower=self.day).where(return_date >= self.day)
        )
        injuries = self._injury_list.assign(until=last_day_out)
        reports = self._merge_reports(new_overrides, saved_overrides.assign(team=saved_team), injuries)
        return reports.assign(p_play=self._get_p_play(reports))

    def _merge_reports(
        self, new_overrides: pd.DataFrame, saved_overrides: pd.DataFrame, feed_reports: pd.DataFrame
    ) -> pd.DataFrame:
        """Return each player's first row in the arguments' order, with a missing `team` set to his current one."""
        sources = [
            new_overrides.assign(source=USER_SOURCE, seen_utc=calendar.now()),
            saved_overrides.assign(source=USER_SOURCE),
            feed_reports,
        ]
        reports = pd.concat(sources, ignore_index=True).drop_duplicates("player_id")
        reports = reports.astype({"player_id": int, "team": "str", "until": "datetime64[us]"})
        reports["team"] = reports["team"].fillna(reports["player_id"].map(self.team_of))
        return reports[REPORT_COLUMNS]

    @property
    def _injury_list(self) -> pd.DataFrame:
        """The rows of `_feed_reports` that come from the injury list."""
        return self._feed_reports[self._feed_reports["source"] == INJURIES]

    @cached_property
    def teams_with_known_injuries(self) -> set[str]:
        """The teams whose last game ended before the injury list was fetched, so that it covers all their injuries."""
        if self._injury_list.empty:
            return set()
        games = self.tables.calendar
        has_started = (games["date"] < self.day) & (games["start_utc"] < calendar.now())
        ended_after_fetch = games["start_utc"] + TYPICAL_GAME_DURATION > self._injury_list["seen_utc"].max()
        return set(self.team_of) - set(split_into_sides(games[has_started & ended_after_fetch])["team"])

    @cached_property
    def _feed_reports(self) -> pd.DataFrame:
        """Each feed's latest reports within `MAX_FEED_AGE`, in order of precedence, with `p_play` for doubtful ones."""
        reports = self.tables.read("news")
        now = calendar.now()
        is_fresh = self.live & reports["seen_utc"].between(now - MAX_FEED_AGE, now)
        # An injury list also applies to later days. The other feeds describe one day's games.
        is_earlier_injury_list = reports["source"].eq(INJURIES) & (reports["date"] < self.day)
        reports = reports[is_fresh & (reports["date"].eq(self.day) | is_earlier_injury_list)]
        reports = reports[reports["seen_utc"] == reports.groupby("source")["seen_utc"].transform("max")]

        # The list keeps a player as out on and after his return date, although he often plays then.
        is_listed_out = reports["source"].eq(INJURIES) & reports["status"].eq("out")
        is_return_due = is_listed_out & (reports["until"] <= self.day)
        reports = reports.assign(
            status=reports["status"].mask(is_return_due, "doubtful"),
            p_play=np.where(is_return_due, P_PLAY_RETURN_DUE, P_PLAY_DAY_TO_DAY),
        )
        precedence = reports["status"].map(_STATUS_PRECEDENCE)
        precedence = precedence.mask(reports["source"] == SCRATCHES, _SCRATCH_PRECEDENCE)
        return reports.loc[precedence.sort_values(kind="stable").index]

    def build_lineup_overrides(self, reports: pd.DataFrame) -> LineupOverrides:
        """Return the lineup projection's input from the rosters and `reports`, which has one row for each player."""
        status = reports["status"]
        player_ids = reports["player_id"]
        # These goalies are with their teams, but are not confirmed starters.
        is_available_goalie = status.isin(["in", "expected"]) & self._is_goalie(reports)
        available_goalies = reports[is_available_goalie]
        rosters = pd.concat([self.squads, self._find_goalie_partners(available_goalies), available_goalies])
        rosters = rosters.drop_duplicates("player_id", keep="last")

        # A roster omits the players on injured reserve, and they must be candidates in order to return.
        doubtful = reports[status == "doubtful"]
        rosters = pd.concat([rosters, doubtful[doubtful["team"].isin(self.squads["team"])]])
        is_confirmed = status.isin(["start", "in"]) & ~is_available_goalie
        return LineupOverrides(
            rosters=rosters.drop_duplicates("player_id")[["team", "player_id"]],
            confirmed=reports.loc[is_confirmed, ["team", "player_id"]],
            out=frozenset(player_ids[status == "out"]),
            availability=dict(zip(doubtful["player_id"], self._get_p_play(doubtful), strict=True)),
            expected=frozenset(player_ids[status == "expected"]),
            healthy=self._find_healthy_players() | frozenset(available_goalies["player_id"]),
            minutes=reports.set_index("player_id")["minutes"].dropna().to_dict(),
        )

    def _get_p_play(self, reports: pd.DataFrame) -> pd.Series:
        """Return the measured probability of playing for each of `reports` that is doubtful, and NaN for the others."""
        p_play = self._feed_reports.query("status == 'doubtful'").groupby("player_id")["p_play"].first()
        return reports["player_id"].map(p_play).where(reports["status"] == "doubtful")

    def _find_healthy_players(self) -> frozenset[int]:
        """Return the ids on the rosters of `teams_with_known_injuries` that are not on the injury list."""
        is_covered = self.squads["team"].isin(self.teams_with_known_injuries)
        return frozenset(self.squads["player_id"][is_covered]) - frozenset(self._injury_list["player_id"])

    def _find_goalie_partners(self, goalies: pd.DataFrame) -> pd.DataFrame:
        """Return the recent goalies of each team in `goalies` that has no stored roster.

        Without them, a reported goalie would be his team's only candidate.
        """
        teams_without_roster = set(goalies["team"]) - set(self.squads["team"])
        last_games = self.last_games[self.last_games["team"].isin(teams_without_roster)]
        team_last_date = last_games.groupby("team")["date"].transform("max")
        is_recent = last_games["date"] >= team_last_date - pd.Timedelta(days=RECENT_GOALIE_DAYS)
        is_on_other_roster = last_games["player_id"].isin(self.squads["player_id"])
        return last_games[last_games["position"].eq("G") & is_recent & ~is_on_other_roster]
