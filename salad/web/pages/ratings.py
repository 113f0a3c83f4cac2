"""The Ratings page."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from salad.data.tables import Tables
from salad.forecast.ratings import LAST_YEAR_DAYS
from salad.hockey.calendar import LAST_SEASON
from salad.hockey.player_names import PlayerIndex
from salad.utils.errors import InputError
from salad.web.request import PageRequest
from salad.web.search_index import build_player_keys, build_team_keys
from salad.web.season_what_ifs import SeasonWhatIfPage


class RatingColumn(NamedTuple):
    """One column of a ranking: its heading, the format of its values, and the sentence that explains it."""

    heading: str
    spec: str
    description: str


_GAMES_COLUMN = RatingColumn("Games", "d", "Played in the last year, playoffs included.")
COLUMNS_BY_KIND = {
    "teams": {
        "strength": RatingColumn(
            "Strength", "+z.2f", "Goals a game above an average team, with its players."
        ),
        "k": RatingColumn(
            "K",
            "+z.2f",
            "Goals a game above average from results, shots and expected goals, allowing for opponents.",
        ),
        "k_offence": RatingColumn("Offence", "+z.2f", "The part of K that comes from scoring."),
        "k_defence": RatingColumn("Defence", "+z.2f", "The part of K that comes from preventing goals."),
        "elo": RatingColumn("Elo", ".0f", "From results alone; 1500 is average."),
        "skater_war": RatingColumn(
            "Skaters", "z.1f", "Its skaters' WAR, each weighted by his share of the games to come."
        ),
        "goalie_war": RatingColumn(
            "Goalies", "z.1f", "Its goalies' WAR, each weighted by his share of the starts to come."
        ),
    },
    "skaters": {
        "war": RatingColumn(
            "WAR",
            "z.1f",
            "Wins above a replacement player over 82 games: the sum of the next four columns. "
            "With few games it stays near zero.",
        ),
        "offence": RatingColumn(
            "Offence", "z.1f", "The wins from chances made, finishing and the power play."
        ),
        "defence": RatingColumn(
            "Defence", "z.1f", "The wins from chances prevented, at even strength and short-handed."
        ),
        "penalties": RatingColumn("Penalties", "z.1f", "The wins from drawing more penalties than he takes."),
        "aging": RatingColumn(
            "Aging", "z.1f", "The wins that a young player is expected to gain, or an old one to lose."
        ),
        "finishing": RatingColumn(
            "Finishing", "z.1f", "The part of his offence that comes from scoring on his shots."
        ),
        "power_play": RatingColumn("PP", "z.1f", "The part of his offence that comes on the power play."),
        "penalty_kill": RatingColumn("PK", "z.1f", "The part of his defence that comes short-handed."),
        "games": _GAMES_COLUMN,
    },
    "goalies": {
        "war": RatingColumn(
            "WAR", "z.1f", "Wins above a fringe goalie over 82 games: a cautious estimate of what is to come."
        ),
        "save_pct": RatingColumn("Save %", ".3f", "Over the last year."),
        "saved_above_average": RatingColumn(
            "Above average",
            "+z.2f",
            "Goals saved an hour in the last year, against the league's rate on as many shots.",
        ),
        "saved_above_expected": RatingColumn(
            "Above expected", "+z.2f", "The same, allowing for the quality of those shots."
        ),
        "games": _GAMES_COLUMN,
    },
}


class RatingsPage(SeasonWhatIfPage):
    """The page that ranks the teams, the skaters or the goalies, best first."""

    title = "Ratings"
    id_parameter = "kind"

    @classmethod
    def published(cls, request: PageRequest) -> Iterable[object]:
        """Publish the default ranking and each kind of ranking."""
        return ["", *COLUMNS_BY_KIND]

    def render_controls(self) -> str:
        tabs = self.request.render_macro(
            "components.html",
            "render_tabs",
            name="kind",
            choices={kind: kind.title() for kind in COLUMNS_BY_KIND},
        )
        return tabs + self.render_what_if_form()

    def body(self) -> str:
        kind = self.request.get_parameter("kind", "teams")
        if kind not in COLUMNS_BY_KIND:
            raise InputError(f"There are no ratings of '{kind[:40]}'.")
        ratings = self.ratings
        rows = getattr(ratings, kind)
        games_with_plays, game_count = _count_games_with_plays(self.data.tables, ratings.day)
        unavailable = self._find_unavailable_columns(lacks_plays=2 * games_with_plays <= game_count)
        columns = COLUMNS_BY_KIND[kind]
        return self.request.render_macro(
            "ratings.html",
            "render_body",
            kind=kind,
            rows=rows.assign(search_keys=_build_filter_keys(rows)),
            columns={name: column for name, column in columns.items() if name not in unavailable},
            unavailable_columns={
                column.heading: unavailable[name] for name, column in columns.items() if name in unavailable
            },
            ratings=ratings,
            csv_url=self._build_csv_url(kind),
            games_with_plays=games_with_plays,
            game_count=game_count,
        )

    def _build_csv_url(self, kind: str) -> str:
        """Return the URL of the data file with this page's values, or "" if there is none."""
        ratings = self.ratings
        if ratings.baseline or ratings.last_season != LAST_SEASON:
            return ""
        name = "ratings" if kind == "teams" else f"ratings-{kind}"
        is_latest = self.request.selected_date is None
        return f"api/{name}.csv" if is_latest else f"api/{ratings.requested_day:%Y-%m-%d}/{name}.csv"

    def _find_unavailable_columns(self, lacks_plays: bool) -> dict[str, str]:
        """Map each column that cannot be computed to a description of the missing input."""
        if lacks_plays:
            requirement = "plays, which most of the last year's games lack"
            return {"saved_above_expected": requirement, "penalty_kill": requirement}
        if not self.data.config.features.producers:
            return {"saved_above_expected": "a config with expected goals"}
        return {}


def _count_games_with_plays(tables: Tables, day: pd.Timestamp) -> tuple[int, int]:
    """Return how many games in the year before `day` have stored shots, and how many there were."""
    year_before = day - pd.Timedelta(days=LAST_YEAR_DAYS)
    games = tables.games[tables.games["date"].between(year_before, day, inclusive="left")]
    events = tables.read("events", games["season"].unique(), ["game_id", "event"])
    return games["game_id"].isin(events["game_id"][events["event"] == "shot"]).sum(), len(games)


def _build_filter_keys(rows: pd.DataFrame) -> list[str]:
    """Return each row's search keys: those of its `team`, and of its `player_id` if `rows` has that column."""
    keys = [build_team_keys(code) for code in rows["team"]]
    if "player_id" not in rows:
        return keys
    index = PlayerIndex(rows.set_index("player_id"))
    return [
        build_player_keys(index, player) + team for player, team in zip(rows["player_id"], keys, strict=True)
    ]
