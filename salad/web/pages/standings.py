"""The Standings and Playoff odds pages."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import batched

import numpy as np
import pandas as pd

from salad.forecast.ratings import Ratings
from salad.forecast.season.outlook import find_decided_outcomes
from salad.forecast.season.state import load_season_state
from salad.forecast.season_odds import compute_noise_bound
from salad.hockey.standings import (
    CONFERENCE_NAMES,
    DIVISION_QUALIFIERS,
    DIVISIONS,
    DIVISIONS_PER_CONFERENCE,
    WILD_CARDS,
    has_wild_cards,
)
from salad.report.templating import format_season_label
from salad.utils.errors import NotEnoughDataError
from salad.web.app_state import SIMULATION_RUNS
from salad.web.page import FINAL_ATTRIBUTE, Page
from salad.web.request import PageRequest
from salad.web.season_what_ifs import SeasonWhatIfPage

STANDINGS_GROUPINGS = {"race": "Wild card", "division": "Division", "league": "League"}
ODDS_GROUPINGS = {"division": "Division", "league": "League"}
MIN_MEETING_PROBABILITY = 0.25


class StandingsPage(Page):
    """The page of every team's regular-season record: the wild-card race, the divisions or the whole league."""

    title = "Standings"
    id_parameter = "grouping"
    has_date_picker = True
    has_seasons = True
    is_archived = True

    @classmethod
    def published(cls, request: PageRequest) -> Iterable[object]:
        """Publish the default grouping and each named one."""
        return ["", *STANDINGS_GROUPINGS]

    def body(self) -> str:
        ratings = self.request.ratings
        table = self.data.get_league_table(ratings.season, ratings.day)
        has_divisions = table["division"].ne("").all()
        marks = self.data.memoize("clinch marks", ratings, lambda: _find_clinch_marks(ratings, table))
        grouping = self.request.get_parameter("grouping", "race") if has_divisions else "league"
        return self.request.render_macro(
            "standings.html",
            "render_standings",
            sections=_group_standings(table.assign(mark=marks), grouping),
            groupings=STANDINGS_GROUPINGS if has_divisions else {},
            ratings=ratings,
            has_marks=marks.ne("").any(),
            wild_cards=WILD_CARDS,
            final_attribute=FINAL_ATTRIBUTE if ratings.is_season_over else "",
        )


def _group_standings(table: pd.DataFrame, grouping: str) -> dict[str, dict[str, pd.DataFrame]]:
    """Split `table` by `grouping` into sections, each of which has one or more named blocks of rows."""
    if grouping == "league":
        return {"League": {"Team": table}}
    by_division = table.sort_values("division_place")
    divisions = {name: by_division[by_division["division"] == name] for name in DIVISIONS}
    if grouping == "division":
        return {name: {"Team": teams} for name, teams in divisions.items()}
    sections = {}
    for conference, names in zip(
        CONFERENCE_NAMES, batched(DIVISIONS, DIVISIONS_PER_CONFERENCE, strict=True), strict=True
    ):
        leaders = {name: divisions[name][:DIVISION_QUALIFIERS] for name in names}
        others = pd.concat(divisions[name][DIVISION_QUALIFIERS:] for name in names)
        sections[conference] = leaders | {"Wild card": others.sort_values("conference_place")}
    return sections


def _find_clinch_marks(ratings: Ratings, table: pd.DataFrame) -> pd.Series:
    """Return the mark of each team in `table`: `z`, `y` or `x` if it has clinched, `e` if it is out, or ""."""
    if table["division"].ne("").all():
        with suppress(NotEnoughDataError):  # an incomplete schedule proves nothing
            state = load_season_state(ratings.tables, ratings.day, ratings.season)
            decided = find_decided_outcomes(state)
            conditions = {
                "z": decided["p_conference"] == 1,
                "y": decided["p_division"] == 1,
                "x": decided["p_playoffs"] == 1,
                "e": decided["p_playoffs"] == 0,
            }
            return pd.Series(np.select(list(conditions.values()), list(conditions), ""), state.records.codes)
    has_playoff_games = table["playoff_wins"] + table["playoff_losses"] > 0
    return has_playoff_games.map({True: "x", False: ""})


class PlayoffOddsPage(SeasonWhatIfPage):
    """The page of each team's projected points and its odds of each round, and of the likely series."""

    title = "Playoff odds"
    id_parameter = "grouping"

    @classmethod
    def published(cls, request: PageRequest) -> Iterable[object]:
        """Publish the default grouping and each named one."""
        return ["", *ODDS_GROUPINGS]

    def render_controls(self) -> str:
        tabs = self.request.render_macro(
            "components.html", "render_tabs", name="grouping", choices=ODDS_GROUPINGS
        )
        return tabs + self.render_what_if_form()

    def body(self) -> str:
        ratings = self.ratings
        if not has_wild_cards(ratings.season):
            raise NotEnoughDataError(
                f"The playoffs of {format_season_label(ratings.season)} had a format that Salad does not simulate."
            )
        outlook = self.data.get_outlook(ratings)
        teams = outlook.teams.sort_values(["p_cup", "p_playoffs", "expected_points"], ascending=False)
        groups = {"League": teams}
        if self.request.get_parameter("grouping") != "league":
            groups = {name: teams[teams["division"] == name] for name in DIVISIONS}
        return self.request.render_macro(
            "standings.html",
            "render_playoff_odds",
            groups=groups,
            series=_select_likely_series(outlook.series),
            ratings=ratings,
            runs=SIMULATION_RUNS,
            compute_noise_bound=compute_noise_bound,
        )


def _select_likely_series(series: pd.DataFrame) -> pd.DataFrame:
    """Return the `series` that reach `MIN_MEETING_PROBABILITY`, once each, with the favourite as `team`."""
    wins_tiebreak = series["p_win"].eq(0.5) & (series["team"] < series["opponent"])
    is_favourite = (series["p_win"] > 0.5) | wins_tiebreak
    return series[(series["p_meet"] >= MIN_MEETING_PROBABILITY) & is_favourite]
