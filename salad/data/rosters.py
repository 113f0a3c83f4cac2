"""Each player's team on a given day, from recent games and the latest rosters."""

import pandas as pd

from salad.data.tables import Tables
from salad.hockey.calendar import get_season
from salad.hockey.games import SIDE_KEY, split_into_sides
from salad.hockey.teams import get_franchises

MAX_ROSTER_AGE_DAYS = 14
RECENT_SEASONS = 2


class TeamMembership:
    """Every known player with his franchise on `day`.

    Stored rosters have no history, so they are used only if the day is `live` and not a replay.
    """

    def __init__(self, tables: Tables, day: pd.Timestamp, live: bool) -> None:
        self.last_games = _find_last_appearances(tables, day)
        """The `player_id`, `position`, `team` and `date` of each player's last game before the day."""

        rosters = tables.read("rosters")
        is_fresh = live & (rosters["date"] >= day - pd.Timedelta(days=MAX_ROSTER_AGE_DAYS))
        self.squads = _reconcile_rosters(rosters[is_fresh], self.last_games)
        """The `team`, `player_id` and `date` of every player of the teams that have a fresh roster."""

        latest = pd.concat([self.last_games, self.squads]).drop_duplicates("player_id", keep="last")
        latest = latest.set_index("player_id")
        self.team_of: pd.Series = latest["team"]
        """Each player's team, by `player_id`."""

        without_biography = latest[~latest.index.isin(tables.players.index)]
        without_biography = without_biography.assign(name="Player " + without_biography.index.astype(str))
        all_players = pd.concat([tables.players, without_biography])
        self.players = all_players[["name", "position", "birth_date"]].assign(team=self.team_of)
        """Each player's `name`, `position`, `birth_date` and `team`, even if he has no stored biography."""


def _find_last_appearances(tables: Tables, day: pd.Timestamp) -> pd.DataFrame:
    """Return the last game before `day` of each player who dressed in the last two seasons."""
    earlier = split_into_sides(tables.games[tables.games["date"] < day])
    seasons = earlier["season"].unique()[-RECENT_SEASONS:]
    skaters = tables.read("skaters", seasons, [*SIDE_KEY, "player_id", "position"])
    goalies = tables.read("goalies", seasons, [*SIDE_KEY, "player_id"]).assign(position="G")
    appearances = pd.concat([skaters, goalies]).merge(earlier[[*SIDE_KEY, "date", "team"]])
    return appearances.sort_values("date").drop_duplicates("player_id", keep="last").drop(columns=SIDE_KEY)


def _reconcile_rosters(rosters: pd.DataFrame, last_games: pd.DataFrame) -> pd.DataFrame:
    """Return the players on `rosters`, corrected by the games played since each roster was fetched."""
    rosters = rosters.assign(team=get_franchises(rosters["team"], rosters["date"].map(get_season)))
    last_team = rosters["player_id"].map(last_games.set_index("player_id")["team"])
    is_with_last_team = rosters["team"] == last_team

    roster_date = rosters.groupby("team")["date"].max().reindex(last_games["team"]).to_numpy()
    played_since = last_games["date"] >= roster_date
    is_listed = last_games["player_id"].isin(rosters["player_id"])

    # Among records of the same date, the later in this list wins.
    records = [rosters[~is_with_last_team], rosters[is_with_last_team], last_games[played_since | is_listed]]
    newest = pd.concat(records).sort_values("date", kind="stable").drop_duplicates("player_id", keep="last")
    return newest.loc[newest["team"].isin(rosters["team"]), ["team", "player_id", "date"]]
