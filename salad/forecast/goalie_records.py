"""Goalies' box scores with their wins, losses and shutouts, which the tables do not store."""

import pandas as pd

from salad.data.schemas import UNBLOCKED
from salad.data.tables import Tables
from salad.hockey.games import SIDE_KEY, split_into_sides

GOALIE_COUNTS = ["shots_against", "saves", "toi_seconds", "wins", "losses", "overtime_losses", "shutouts"]


def load_goalie_games(tables: Tables, season: int) -> pd.DataFrame:
    """Return the box score of each goalie who played in a game of `season`, with the `GOALIE_COUNTS`.

    A result goes to the goalie who was in net for the deciding goal or, without plays, to the one who played longest.
    """
    goalies = tables.read_box_scores("goalies", [season]).query("toi_seconds != 0").reset_index(drop=True)
    games = tables.games[tables.games["season"] == season]
    sides = goalies[SIDE_KEY].merge(split_into_sides(games), how="left")
    goals_for = sides["home_score"].where(sides["is_home"], sides["away_score"])
    goals_against = sides["away_score"].where(sides["is_home"], sides["home_score"])
    won = goals_for > goals_against
    earned_point = ~won & sides["decided_in"].ne("REG") & ~sides["playoff"]
    lost_shootout = ~won & sides["decided_in"].eq("SO")

    played_alone = ~goalies.duplicated(SIDE_KEY, keep=False)
    in_net = _find_goalies_at_deciding_goal(tables, season, games)
    priority = goalies.assign(was_in_net=goalies.merge(in_net, "left", indicator=True)["_merge"].eq("both"))
    has_result = ~priority.sort_values(["was_in_net", "toi_seconds"], ascending=False).duplicated(SIDE_KEY)
    has_result = has_result.sort_index()
    results = {
        "wins": has_result & won,
        "losses": has_result & ~won & ~earned_point,
        "overtime_losses": has_result & earned_point,
        "shutouts": played_alone & (goals_against == lost_shootout),  # a score includes the shootout's goal
    }
    return goalies.join(pd.DataFrame(results).astype("float32"))


def _find_goalies_at_deciding_goal(tables: Tables, season: int, games: pd.DataFrame) -> pd.DataFrame:
    """Return the `player_id` of each side's last goalie to face a shot up to the deciding goal or the shootout."""
    events = tables.read("events", [season], [*SIDE_KEY, "event", "goalie_id"])
    shots = events[events["event"].isin(UNBLOCKED)]
    scores = games.set_index("game_id").reindex(shots["game_id"]).set_axis(shots.index)
    is_by_winner = shots["is_home"] == (scores["home_score"] > scores["away_score"])
    is_winner_goal = shots["event"].eq("goal") & is_by_winner
    earlier_winner_goals = is_winner_goal.groupby(shots["game_id"]).cumsum() - is_winner_goal
    loser_score = scores[["home_score", "away_score"]].min(axis=1)
    faced = shots[(earlier_winner_goals <= loser_score) & shots["goalie_id"].notna()]
    last_faced = faced.drop_duplicates(SIDE_KEY, keep="last")
    return pd.DataFrame(
        {
            "game_id": last_faced["game_id"],
            "is_home": ~last_faced["is_home"],
            "player_id": last_faced["goalie_id"].astype("int32"),
        }
    )
