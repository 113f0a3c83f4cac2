"""Game statistics computed directly from the raw tables, and moving windows over them, for leakage tests."""

import pandas as pd

from salad.hockey.games import SIDE_KEY, get_opponent_values, split_into_sides

WINDOWS = {
    "alone": lambda values: values,
    "last_3": lambda values: values.rolling(3, min_periods=1).mean(),
    "last_10": lambda values: values.rolling(10, min_periods=1).mean(),
    "last_40": lambda values: values.rolling(40, min_periods=1).mean(),
    "decayed": lambda values: values.ewm(halflife=25).mean(),
    "to_date": lambda values: values.expanding().mean(),
    "total": lambda values: values.cumsum(),
}


def compute_side_statistics(tables, seasons):
    """Return the sides of the games in `seasons`, and their statistics computed without Salad's summaries."""
    teams = split_into_sides(tables.games[tables.games["season"].isin(seasons)])
    index = pd.MultiIndex.from_frame(teams[SIDE_KEY])
    skaters = tables.read_box_scores("skaters", seasons)
    goalies = tables.read_box_scores("goalies", seasons)
    plays = tables.read("events", seasons, [*SIDE_KEY, "period", "event", "x", "y", "shot_type"])
    counts = ["goals", "assists", "shots", "pp_goals", "plus_minus", "pim"]
    counts += ["hits", "blocks", "giveaways", "takeaways"]
    statistics = skaters.groupby(SIDE_KEY)[counts].sum(min_count=1)
    statistics["scorers"] = skaters["goals"].gt(0).groupby([skaters[key] for key in SIDE_KEY]).sum()
    statistics = statistics.join(
        goalies.groupby(SIDE_KEY)[["saves", "shots_against", "pk_shots_against"]].sum()
    )

    is_shot = plays["event"].isin(["goal", "shot", "miss"])
    indicators = plays[SIDE_KEY].assign(
        faceoffs=plays["event"].eq("faceoff"),
        misses=plays["event"].eq("miss"),
        penalties=plays["event"].eq("penalty"),
        first_period_goals=plays["event"].eq("goal") & plays["period"].eq(1),
        third_period_shots=is_shot & plays["period"].eq(3),
        slot_shots=is_shot & plays["x"].gt(69) & plays["y"].abs().lt(9),
    )
    statistics = (
        statistics.join(indicators.groupby(SIDE_KEY).sum()).reindex(index).set_axis(teams.index).astype(float)
    )

    statistics["won"] = (teams["home_score"] > teams["away_score"]).eq(teams["is_home"]).astype(float)
    statistics["overtime"] = teams["decided_in"].ne("REG").astype(float)
    statistics["save_share"] = statistics["saves"] / statistics["shots_against"]
    statistics["shooting_share"] = statistics["goals"] / statistics["shots"]
    statistics["pdo"] = statistics["save_share"] + statistics["shooting_share"]
    for name in ("pp_goals", "shots", "hits", "faceoffs"):
        opponents = get_opponent_values(statistics[name])
        statistics[f"{name}_of_opponent"] = opponents
        statistics[f"{name}_difference"] = statistics[name] - opponents
        statistics[f"{name}_share"] = statistics[name] / (statistics[name] + opponents)
    return teams, statistics.loc[:, statistics.nunique() > 1]


def apply_window(statistics, teams, window, lag):
    """Apply `window` to each team's `statistics` within each season, shifted by `lag` games."""
    team_season = [teams["team"], teams["season"]]
    sorted_statistics = statistics.loc[teams["date"].sort_values().index]
    by_team = [window(rows).shift(lag) for _, rows in sorted_statistics.groupby(team_season)]
    return pd.concat(by_team).reindex(teams.index)


def build_game_layouts(values, teams):
    """Return the ways to encode both teams' `values` in one row per game, stored on the home team's row.

    Constant combinations, such as the sum of both teams' shares, are omitted.
    """
    away_values = pd.DataFrame(get_opponent_values(values), values.index, values.columns)
    is_mirrored = values.columns.str.contains("won|_share$|_difference|plus_minus")
    layouts = {
        "home": values,
        "away": away_values,
        "difference": (values - away_values).drop(columns="overtime"),
        "sum": (values + away_values).loc[:, ~is_mirrored],
    }
    return {name: layout.where(teams["is_home"], axis=0) for name, layout in layouts.items()}
