"""Samples a simulated season: rosters, daily lineups, the schedule and each game's winner.

A team is identified by its index in the league's list of codes, and a player by an index into `Rosters`' arrays.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from salad.data.simulated import layout
from salad.data.simulated.game_mechanics import LINE_SHARES, PAIR_SHARES
from salad.hockey.calendar import IDS_PER_TYPE, PLAYOFF, REGULAR
from salad.hockey.rules import FULL_STRENGTH, SERIES_WINS, SKATERS_DRESSED
from salad.hockey.standings import BETTER_SEED_HOSTS, Bracket

LOGIT_PER_LOG_GOALS = 2.0  # about how far a log ratio of scoring rates moves the log odds of a win
_FIRST_ID = 1_000_001

# The position of each roster slot.
_ROSTER_POSITIONS = np.array(list("CLR" * 5 + "D" * 8 + "G" * 3))
_FORWARD_SLOTS = slice(0, 15)
_DEFENCE_SLOTS = slice(15, 23)
_GOALIE_SLOTS = slice(23, 26)
_ICE_SHARES = np.concatenate([LINE_SHARES.repeat(layout.LINE_SIZE), PAIR_SHARES.repeat(layout.PAIR_SIZE)])
_ICE_WEIGHTS = _ICE_SHARES / _ICE_SHARES.mean()

# Standard deviations among players and teams. All except those of style are multiplied by `spread`.
_TALENT_SD = np.array([0.06, 0.045, 0.15])  # offence, defence, finishing
_STYLE_SD = np.array([0.25, 0.2, 0.5, 0.15])  # shooting, passing, hitting, draws
_GOALIE_SD = 0.13
_TEAM_EFFECT_SD = 0.14
_TEAM_EFFECT_AUTOCORRELATION = 0.75  # between consecutive seasons
# Good attackers shoot and pass more, and defenders do less of both.
_SHOOTING_PER_OFFENCE = 2.5
_PASSING_PER_OFFENCE = 3.0
_DEFENDER_SHOOTING = -0.25
_DEFENDER_PASSING = -0.6

# Lineups are selected on strength plus seasonal and daily noise, so ice time correlates weakly with ability.
_SKATER_PERCEPTION_SD = 0.03
_GOALIE_PERCEPTION_SD = 0.08
_DAILY_FORM_SD = 0.015
_TIE_BREAKING_SD = 1e-6  # so that lineups vary even in a league without spread

_DAYS_PER_YEAR = 365
_MIN_AGE = 19
_MAX_ROOKIE_AGE = 23
_MAX_INITIAL_AGE = 35
_RETIREMENT_AGES = (28, 34, 40)
_RETIREMENT_PROBABILITIES = (0.04, 0.25, 1.0)

_INJURY_PROBABILITY = 0.012  # for each player in each game
_MIN_INJURY_DAYS = 3
_MEAN_EXTRA_INJURY_DAYS = 12
_INJURED_FORM = -100  # an injured player dresses only if nobody else is left
_BACKUP_PROBABILITY = 0.2
_BACK_TO_BACK_BACKUP_PROBABILITY = 0.75

_MEAN_HEIGHT_INCHES = 73
_HEIGHT_SD = 2
_MEAN_WEIGHT_POUNDS = 200
_POUNDS_PER_INCH = 5
_WEIGHT_SD = 10
_HAND_SHARES = {"L": 0.62, "R": 0.38}


class DailyLineups(NamedTuple):
    """The simulated lineups of some teams on one day, as player indices."""

    skaters: np.ndarray
    goalies: np.ndarray
    """The starter, then the backup."""
    back_to_back: np.ndarray
    """Whether the team played the day before."""
    strength: np.ndarray
    """The contribution of the team effect and these players to the log odds of a win."""


class Rosters:
    """All players in the history of a simulated league, and each team's current roster.

    A player's ability is constant. A team's strength changes through trades, retirements and `team_effects`, the
    component that is independent of its players.
    """

    def __init__(self, team_count: int, season: int, spread: float, rng: np.random.Generator) -> None:
        self.rng = rng
        self.spread = spread
        # By player.
        self.traits = np.empty((0, layout.TRAIT_COUNT))
        self.strength = np.empty(0)
        self.position = np.empty(0, str)
        self.birth_dates = np.empty(0, "datetime64[D]")
        # By team.
        self.team_effects = rng.normal(0, _TEAM_EFFECT_SD * spread, team_count)
        self.members = self._add_players(
            np.tile(_ROSTER_POSITIONS, team_count), season, _MAX_INITIAL_AGE
        ).reshape(team_count, -1)
        self._start_season()

    @property
    def ids(self) -> np.ndarray:
        """The `player_id` that each simulated player has in the tables."""
        return _FIRST_ID + np.arange(len(self.strength))

    def _add_players(self, positions: np.ndarray, season: int, max_age: int) -> np.ndarray:
        """Create one random player per element of `positions`, younger than `max_age`, and return their indices."""
        count = len(positions)
        first = len(self.strength)
        is_defenceman = positions == "D"
        deviations = np.concatenate([_TALENT_SD * self.spread, _STYLE_SD])
        traits = self.rng.normal(size=(count, layout.TRAIT_COUNT)) * deviations
        offence = traits[:, layout.OFFENCE]
        traits[:, layout.SHOOTING] += _SHOOTING_PER_OFFENCE * offence + _DEFENDER_SHOOTING * is_defenceman
        traits[:, layout.PASSING] += _PASSING_PER_OFFENCE * offence + _DEFENDER_PASSING * is_defenceman

        # An average skater is on the ice for 5 in 18 of the team's attempts, and takes 1 in 18 of its shots.
        on_ice_effect = FULL_STRENGTH * (offence + traits[:, layout.DEFENCE])
        log_goals = (on_ice_effect + traits[:, layout.FINISHING]) / SKATERS_DRESSED
        goalie_strength = self.rng.normal(0, _GOALIE_SD * self.spread, count)
        strength = np.where(positions == "G", goalie_strength, LOGIT_PER_LOG_GOALS * log_goals)
        age_days = self.rng.integers(_MIN_AGE * _DAYS_PER_YEAR, max_age * _DAYS_PER_YEAR, count)

        self.traits = np.concatenate([self.traits, traits])
        self.strength = np.append(self.strength, strength)
        self.position = np.append(self.position, positions)
        self.birth_dates = np.append(
            self.birth_dates, _get_season_start(season) - age_days.astype("timedelta64[D]")
        )
        return np.arange(first, first + count)

    def _start_season(self) -> None:
        """Reset injuries and rest, and resample each player's `perceived_strength`."""
        self.recovery_day = np.zeros(len(self.strength))
        self.last_game_day = np.full(len(self.members), -np.inf)
        perception_sd = (
            np.where(self.position == "G", _GOALIE_PERCEPTION_SD, _SKATER_PERCEPTION_SD) * self.spread
        )
        self.perceived_strength = self.strength + self.rng.normal(0, perception_sd)

    def advance_season(self, season: int) -> None:
        """Advance to `season`: replace retired players, make trades, and update `team_effects`."""
        age = (_get_season_start(season) - self.birth_dates[self.members]).astype(int) / _DAYS_PER_YEAR
        retiring = self.rng.random(age.shape) < np.interp(age, _RETIREMENT_AGES, _RETIREMENT_PROBABILITIES)
        vacant_positions = self.position[self.members[retiring]]
        self.members[retiring] = self._add_players(vacant_positions, season, _MAX_ROOKIE_AGE)
        self.make_trades(len(self.members))
        drift = self.rng.normal(0, _TEAM_EFFECT_SD * self.spread, len(self.members))
        self.team_effects = (
            _TEAM_EFFECT_AUTOCORRELATION * self.team_effects
            + np.sqrt(1 - _TEAM_EFFECT_AUTOCORRELATION**2) * drift
        )
        self._start_season()

    def make_trades(self, trade_count: int) -> None:
        """Make `trade_count` random trades, each swapping two teams' players in the same roster slot."""
        for slot in self.rng.integers(len(_ROSTER_POSITIONS), size=trade_count):
            trading_teams = self.rng.choice(len(self.members), 2, replace=False)
            self.members[trading_teams, slot] = self.members[trading_teams[::-1], slot]

    def select_lineups(self, teams: np.ndarray, day: int) -> DailyLineups:
        """Select the lineups of `teams`, an array of any shape, for `day`, and sample their injuries."""
        members = self.members[teams]
        daily_form = self.rng.normal(0, _DAILY_FORM_SD * self.spread + _TIE_BREAKING_SD, members.shape)
        form = (
            self.perceived_strength[members] + daily_form + _INJURED_FORM * (self.recovery_day[members] > day)
        )

        def select_best(slots: slice, count: int) -> np.ndarray:
            """Return the `count` players with the highest form in `slots` of each roster, in descending order."""
            ranked = np.argsort(-form[..., slots])
            return np.take_along_axis(members[..., slots], ranked[..., :count], axis=-1)

        forwards = select_best(_FORWARD_SLOTS, layout.FORWARDS)
        defencemen = select_best(_DEFENCE_SLOTS, layout.DEFENCEMEN)
        skaters = np.concatenate([forwards, defencemen], axis=-1)
        goalies = select_best(_GOALIE_SLOTS, 2)
        back_to_back = self.last_game_day[teams] == day - 1
        backup_starts = self.rng.random(teams.shape) < np.where(
            back_to_back, _BACK_TO_BACK_BACKUP_PROBABILITY, _BACKUP_PROBABILITY
        )
        goalies[backup_starts] = goalies[backup_starts][:, ::-1]
        starter = goalies[..., layout.STARTER]

        self._draw_injuries(np.concatenate([skaters, starter[..., None]], axis=-1), day)
        self.last_game_day[teams] = day
        strength = self.team_effects[teams] + self.strength[skaters] @ _ICE_WEIGHTS + self.strength[starter]
        return DailyLineups(skaters, goalies, back_to_back, strength)

    def _draw_injuries(self, playing: np.ndarray, day: int) -> None:
        """Sample injuries and their durations for the players in `playing` on `day`."""
        injured = playing[self.rng.random(playing.shape) < _INJURY_PROBABILITY]
        extra_days = self.rng.exponential(_MEAN_EXTRA_INJURY_DAYS, len(injured))
        self.recovery_day[injured] = day + _MIN_INJURY_DAYS + extra_days

    def build_players_table(self) -> pd.DataFrame:
        """Return the `players` table, with numbered names and random height, weight and handedness."""
        count = len(self.ids)
        height = self.rng.normal(_MEAN_HEIGHT_INCHES, _HEIGHT_SD, count).round()
        usual_weight = _MEAN_WEIGHT_POUNDS + _POUNDS_PER_INCH * (height - _MEAN_HEIGHT_INCHES)
        roles = np.where(self.position == "G", "Goalie", "Skater")
        return pd.DataFrame(
            {
                "player_id": self.ids,
                "name": [f"{role} {number:04d}" for number, role in enumerate(roles, 1)],
                "position": self.position,
                "height_in": height,
                "weight_lb": self.rng.normal(usual_weight, _WEIGHT_SD).round(),
                "shoots_catches": self.rng.choice(list(_HAND_SHARES), count, p=list(_HAND_SHARES.values())),
                "birth_date": self.birth_dates,
            }
        )


def _get_season_start(season: int) -> np.datetime64:
    """Return the reference date for player ages in `season`."""
    return np.datetime64(f"{season}-10-01")


# In log odds of a win. Fatigue applies to the second game of a back-to-back.
HOME_ADVANTAGE_LOGIT = 0.18
FATIGUE_LOGIT = 0.2
_DAYS_PER_ROUND = 2.25
_DAYS_BETWEEN_PLAYOFF_GAMES = 2
_TEAMS_PER_DEADLINE_TRADE = 3


class Fixtures(NamedTuple):
    """Simulated games in the order of play, with their lineups and winners but no plays yet.

    Where an array has a second axis, it is home then away.
    """

    number: np.ndarray  # the game id, less its season
    day: np.ndarray  # counted from opening night
    teams: np.ndarray
    skaters: np.ndarray
    goalies: np.ndarray
    back_to_back: np.ndarray
    strength: np.ndarray
    logit: np.ndarray  # the true log odds of a home win
    home_wins: np.ndarray


def draw_regular_season(rosters: Rosters, games_per_team: int) -> Fixtures:
    """Sample `games_per_team` rounds of random pairings, with trades after two thirds of the rounds.

    Each round spans two days, which creates back-to-back games.
    """
    team_count = len(rosters.members)
    trade_deadline = 2 * games_per_team // 3
    home_games = np.zeros(team_count, int)
    next_number = REGULAR * IDS_PER_TYPE + 1
    days = []
    for round_number in range(games_per_team):
        if round_number == trade_deadline:
            rosters.make_trades(team_count // _TEAMS_PER_DEADLINE_TRADE)
        pairs = rosters.rng.permutation(team_count).reshape(-1, 2)
        pairs = _sort_pairs(pairs, home_games)
        home_games[pairs[:, 0]] += 1
        first_day = int(round_number * _DAYS_PER_ROUND)
        for day, day_pairs in enumerate(np.array_split(pairs, 2), start=first_day):
            numbers = next_number + np.arange(len(day_pairs))
            days.append(_draw_day(rosters, numbers, day, day_pairs))
            next_number += len(numbers)
    return _concat_fixtures(days)


def draw_playoffs(rosters: Rosters, bracket: Bracket, day: int) -> Fixtures:
    """Sample the best-of-seven rounds of `bracket`, with a game every second day after `day`."""
    remaining_teams = bracket.teams[0]
    days = []
    for round_number, seeds in enumerate(bracket.seeds, start=1):
        pairs = _sort_pairs(remaining_teams.reshape(-1, 2), seeds[0])
        wins = np.zeros_like(pairs)
        for game_number, better_seed_hosts in enumerate(BETTER_SEED_HOSTS, start=1):
            open_series = np.flatnonzero(wins.max(axis=1) < SERIES_WINS)
            if not len(open_series):
                break
            day += _DAYS_BETWEEN_PLAYOFF_GAMES
            # The last three digits of a playoff game's id are its round, its series and its number in that.
            numbers = PLAYOFF * IDS_PER_TYPE + 100 * round_number + 10 * (open_series + 1) + game_number
            home_and_away = pairs[open_series] if better_seed_hosts else pairs[open_series, ::-1]
            games = _draw_day(rosters, numbers, day, home_and_away)
            worse_seed_won = games.home_wins != better_seed_hosts
            wins[open_series, worse_seed_won.astype(int)] += 1
            days.append(games)
        remaining_teams = pairs[wins == SERIES_WINS]
    return _concat_fixtures(days)


def _sort_pairs(pairs: np.ndarray, value_by_team: np.ndarray) -> np.ndarray:
    """Sort each row of `pairs` by ascending `value_by_team`."""
    return np.take_along_axis(pairs, np.argsort(value_by_team[pairs], kind="stable"), axis=1)


def _draw_day(rosters: Rosters, numbers: np.ndarray, day: int, teams: np.ndarray) -> Fixtures:
    """Select the lineups of `teams` for `day`, and sample each game's winner from the lineups' strengths."""
    lineups = rosters.select_lineups(teams, day)
    home, away = (lineups.strength - FATIGUE_LOGIT * lineups.back_to_back).T
    logit = HOME_ADVANTAGE_LOGIT + home - away
    return Fixtures(
        number=numbers,
        day=np.full(len(teams), day),
        teams=teams,
        skaters=lineups.skaters,
        goalies=lineups.goalies,
        back_to_back=lineups.back_to_back,
        strength=lineups.strength,
        logit=logit,
        home_wins=rosters.rng.random(len(teams)) < expit(logit),
    )


def _concat_fixtures(days: list[Fixtures]) -> Fixtures:
    """Concatenate the fixtures in `days`, field by field."""
    return Fixtures(*(np.concatenate(field) for field in zip(*days, strict=True)))
