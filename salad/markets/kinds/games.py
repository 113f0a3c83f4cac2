"""Markets on a game's score: the winner, the margin and totals. A shootout counts as one goal for its winner."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from salad.markets.market import Market, Scores


class Moneyline(Market):
    """The market on the winner, overtime and shootout included."""

    spellings = (
        "money line",
        "moneylines",
        "money",
        "ml",
        "h2h",
        "2 way",
        "two way",
        "winner",
        "to win",
        "wins",
    )

    def lead(self, scores: Scores, line: np.ndarray | float) -> np.ndarray:
        return scores.home - scores.away

    def label(self, side: str, line: float, teams: Mapping[str, str]) -> str:
        return teams[side]


class ThreeWay(Market):
    """The market on the result after 60 minutes, which may be a draw."""

    spellings = (
        "3 way",
        "1x2",
        "reg",
        "regulation",
        "regulation time",
        "reg time",
        "regular time",
        "in regular time",
        "match odds regular time",
        "three way",
        "in reg",
        "in regulation",
        "in regulation time",
        "60 min",
        "60 mins",
        "60 minute",
        "60 minutes",
        "in 60",
        "in 60 min",
        "in 60 minutes",
    )
    sides = ("home", "away", "draw")

    def lead(self, scores: Scores, line: np.ndarray | float) -> np.ndarray:
        return (scores.home - scores.away) * ~scores.past_regulation

    def label(self, side: str, line: float, teams: Mapping[str, str]) -> str:
        return f"{teams.get(side, 'Draw')} in 60"


class PuckLine(Market):
    """The market on the winner after a handicap. The line is the home team's handicap, for both sides."""

    spellings = (
        "puck lines",
        "puck",
        "pl",
        "spread",
        "spreads",
        "point spread",
        "handicap",
        "asian handicap",
        "hcp",
        "ats",
    )
    usual_lines = (-2.5, -1.5, 1.5, 2.5)

    def lead(self, scores: Scores, line: np.ndarray | float) -> np.ndarray:
        return scores.home - scores.away + line

    def label(self, side: str, line: float, teams: Mapping[str, str]) -> str:
        handicap = line if side == "home" else -line
        return f"{teams[side]} {handicap:+zg}"


class Total(Market):
    """The market on both teams' goals together."""

    spellings = ("totals", "game total", "match total", "total goals", "over under", "o u")
    sides = ("over", "under")
    usual_lines = (4.5, 5.0, 5.5, 6.0, 6.5, 7.0, 7.5)
    opinion = "total"

    def lead(self, scores: Scores, line: np.ndarray | float) -> np.ndarray:
        return scores.home + scores.away - line

    def label(self, side: str, line: float, teams: Mapping[str, str]) -> str:
        return f"{side.title()} {line:g}"


class TeamTotal(Market):
    """A market on one team's goals."""

    team: ClassVar[str]
    spellings = ("team total", "team totals", "team", "tt", "total goals by")
    sides = ("over", "under")
    usual_lines = (2.5, 3.0, 3.5)
    opinion = "total"

    def lead(self, scores: Scores, line: np.ndarray | float) -> np.ndarray:
        return getattr(scores, self.team) - line

    def label(self, side: str, line: float, teams: Mapping[str, str]) -> str:
        return f"{teams[self.team]} team {side} {line:g}"


class HomeTotal(TeamTotal):
    """The market on the home team's goals."""

    team = "home"
    mirror = "away_total"


class AwayTotal(TeamTotal):
    """The market on the away team's goals."""

    team = "away"
    mirror = "home_total"
