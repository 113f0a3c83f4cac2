"""The page of one player."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from salad.forecast.goalie_records import GOALIE_COUNTS
from salad.forecast.player_profile import SKATER_COUNTS, Career, CareerIndex
from salad.report.charts import MAX_TICKS, Axis, Chart, build_linear_axis
from salad.report.templating import format_season_label
from salad.web.page import Page
from salad.web.request import PageRequest

STYLE_AND_LABEL_BY_RATING = {
    "war": ("ours", "WAR"),
    "offence": ("good", "Offence"),
    "defence": ("theirs", "Defence"),
}
AXIS_MARGIN_SEASONS = 0.2


class PlayerPage(Page):
    """The page of a player's totals and ratings by season, and of one season's games and shots."""

    title = "Player"
    in_menu = False
    has_date_picker = True
    has_seasons = True

    @classmethod
    def published(cls, request: PageRequest) -> Iterable[object]:
        """Publish every rated player."""
        ratings = request.ratings
        return [*ratings.skaters["player_id"], *ratings.goalies["player_id"]]

    @cached_property
    def _careers(self) -> CareerIndex:
        """The careers up to the request's date. Its `season` selects only the games and shots."""
        day = self.request.ratings_date
        ratings = self.data.get_ratings(day)
        return self.data.memoize("careers", day, lambda: CareerIndex(self.data.opened, ratings))

    @cached_property
    def _career(self) -> Career:
        return self._careers.get_career(self.request.get_parameter("id"), self.request.selected_season)

    def list_seasons(self) -> dict[int, str]:
        return dict.fromkeys(self._career.seasons["season"], str(self._career.player["player_id"]))

    def body(self) -> str:
        career = self._career
        self.title = career.player["name"]
        is_goalie = career.player["position"] == "G"
        count_columns = ["games", *(GOALIE_COUNTS if is_goalie else SKATER_COUNTS)]
        season_ratings = career.seasons.drop_duplicates("season")
        return self.request.render_template(
            "player.html",
            career=career,
            ratings=self._careers.ratings,
            season=self.request.selected_season or career.seasons["season"].max(),
            box_score_coverage=self._careers.box_score_coverage,
            is_goalie=is_goalie,
            regular_rows=_build_season_rows(career.seasons, count_columns, playoff=False),
            playoff_rows=_build_season_rows(career.seasons, count_columns, playoff=True),
            season_ratings=season_ratings,
            figure=_build_rating_chart(season_ratings) if len(season_ratings) > 1 else None,
        )


def _build_season_rows(seasons: pd.DataFrame, count_columns: list[str], playoff: bool) -> list[dict]:
    """Return the regular-season or `playoff` rows of `seasons`, latest first.

    A season with several teams starts with a total row, whose `team` is None.
    """
    rows = []
    for season, team_rows in reversed(list(seasons[seasons["playoff"] == playoff].groupby("season"))):
        if len(team_rows) > 1:
            rows.append(
                {"season": season, "team": None} | team_rows[count_columns].sum(min_count=1).to_dict()
            )
        rows += team_rows.to_dict("records")
    return rows


def _build_rating_chart(season_ratings: pd.DataFrame) -> Chart:
    """Chart WAR, and a skater's offence and defence, from one row of `season_ratings` per season."""
    names = list(enumerate(map(format_season_label, season_ratings["season"])))
    labels = dict(names[:: math.ceil(len(names) / MAX_TICKS)])
    season_axis = Axis(-AXIS_MARGIN_SEASONS, len(names) - 1 + AXIS_MARGIN_SEASONS, labels)
    rating_columns = season_ratings[list(STYLE_AND_LABEL_BY_RATING)].dropna(axis=1)
    chart = Chart("His rating after each season", season_axis, build_linear_axis(rating_columns, 0))
    chart.add_reference_line(0)
    for column, values in rating_columns.items():
        chart.add_line(np.arange(len(names)), values, *STYLE_AND_LABEL_BY_RATING[column])
    return chart
