"""Checks playoff odds and points ranges, issued during past seasons, against how those seasons ended.

It also measures how far each team's Cup probability moved across its last regular-season game.

python -m benchmarks.playoff_calibration --home DIR --seasons 2013-2018
"""

import argparse
from collections.abc import Iterable, Iterator
from functools import cache

import pandas as pd

import salad
from salad.forecast.ratings import Ratings
from salad.forecast.season import standings
from salad.forecast.season.outlook import SeasonOutlook
from salad.forecast.season.simulation import simulate_outlook
from salad.hockey.calendar import parse_seasons
from salad.hockey.games import get_team_codes, split_into_sides
from salad.hockey.standings import has_wild_cards
from salad.utils.workspace import Home

SHARES_PLAYED = (0.0, 0.25, 0.5, 0.75)
RUNS = 5000
CUP_RUNS = 100_000
MISS_PENALTY = 20  # in the interval score of a 90% range, for each point outside it
SEEDING_CHANGE_THRESHOLD = (
    0.05  # a smaller move in the probability of an opponent or of first place is no change
)
PRINTED_ROWS = 8


def simulate_past_odds(seasons: Iterable[int], home: Home) -> pd.DataFrame:
    """Return each team's odds in `seasons` at each of `SHARES_PLAYED`, with its final points and `qualified`."""
    forecasts = []
    for league_ratings, games in _iterate_seasons(seasons, home):
        dates = games["date"][~games["playoff"]]
        playoff_teams = games["home"][games["playoff"]]
        final_points = standings(league_ratings.tables, games["date"].max()).set_index("team")["points"]
        for share in SHARES_PLAYED:
            odds = _simulate_on_day(league_ratings, dates.iloc[int(share * len(dates))], RUNS).teams
            outcome = {
                "final_points": odds["team"].map(final_points),
                "qualified": odds["team"].isin(playoff_teams),
            }
            forecasts.append(odds.assign(season=league_ratings.season, share_played=share, **outcome))
    return pd.concat(forecasts, ignore_index=True)


def score_calibration(odds: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the scores of `odds` by share of the season played, and the reliability table of `p_playoffs`."""
    low = odds["points_low"]
    high = odds["points_high"]
    final_points = odds["final_points"]
    interval_excess = (final_points - final_points.clip(low, high)).abs()
    scores = pd.DataFrame(
        {
            "brier": (odds["p_playoffs"] - odds["qualified"]) ** 2,
            "points_error": (odds["expected_points"] - final_points).abs(),
            "in_90_range": interval_excess == 0,
            "interval_score": high - low + MISS_PENALTY * interval_excess,
        }
    )
    by_share = scores.groupby(odds["share_played"]).mean()
    by_share.loc["all"] = scores.mean()
    levels = pd.cut(odds["p_playoffs"], [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1], include_lowest=True)
    reliability = odds.groupby(levels).agg(
        forecasts=("team", "size"), predicted=("p_playoffs", "mean"), qualified=("qualified", "mean")
    )
    return by_share, reliability


def measure_last_game_moves(seasons: Iterable[int], home: Home) -> pd.DataFrame:
    """Return each team's `p_cup` before and after its last regular-season game in `seasons`, largest move first.

    `place_changed` marks a team whose probability of first place, or of a first-round opponent, also moved.
    """
    moves = []
    for league_ratings, games in _iterate_seasons(seasons, home):
        simulate_day = cache(
            lambda day, league_ratings=league_ratings: _simulate_on_day(league_ratings, day, CUP_RUNS)
        )
        regular = split_into_sides(games[~games["playoff"]])
        for team, day in regular["date"].groupby(get_team_codes(regular)).max().items():
            p_cup_before, seeding_before = _get_cup_and_seeding_odds(simulate_day(day), team)
            p_cup_after, seeding_after = _get_cup_and_seeding_odds(
                simulate_day(day + pd.Timedelta(days=1)), team
            )
            place_changed = (
                seeding_after.sub(seeding_before, fill_value=0).abs().max() >= SEEDING_CHANGE_THRESHOLD
            )
            moves.append((league_ratings.season, team, 100 * p_cup_before, 100 * p_cup_after, place_changed))
    table = pd.DataFrame(moves, columns=["season", "team", "before", "after", "place_changed"])
    table["points_moved"] = (table["after"] - table["before"]).abs()
    return table.sort_values("points_moved", ascending=False, ignore_index=True)


def _get_cup_and_seeding_odds(outlook: SeasonOutlook, team: str) -> tuple[float, pd.Series]:
    """Return the `p_cup` of `team` in `outlook`, and its odds of each first-round opponent and of first place."""
    odds = outlook.teams.set_index("team").loc[team]
    first_round = outlook.series[outlook.series["team"].eq(team) & outlook.series["round"].eq(1)]
    seeding_odds = pd.concat(
        [first_round.set_index("opponent")["p_meet"], odds[["p_division", "p_conference"]]]
    )
    return odds["p_cup"], seeding_odds.astype(float)


def _iterate_seasons(seasons: Iterable[int], home: Home) -> Iterator[tuple[Ratings, pd.DataFrame]]:
    """Yield the ratings and the games of each of `seasons` that has the wild-card format."""
    games = salad.load_tables(home).games
    for season in filter(has_wild_cards, seasons):
        season_games = games[games["season"] == season]
        yield salad.open_ratings(season_games["date"].max(), home=home), season_games


def _simulate_on_day(league_ratings: Ratings, day: pd.Timestamp, runs: int) -> SeasonOutlook:
    """Simulate the season of `league_ratings` from `day`, `runs` times."""
    return simulate_outlook(
        league_ratings.tables, day, *league_ratings.copy_for_day(day).get_simulation_inputs(), runs, seed=0
    )


def main() -> None:
    """Print the playoff odds' scores and calibration, and the largest moves across a last game."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home")
    parser.add_argument("--seasons", default="2013-2018")
    options = parser.parse_args()
    seasons = parse_seasons(options.seasons)
    for table in score_calibration(simulate_past_odds(seasons, options.home)):
        print(table.round(4), end="\n\n")
    for _, moves in measure_last_game_moves(seasons, options.home).groupby("place_changed"):
        print(moves.head(PRINTED_ROWS).round(1).to_string(index=False), end="\n\n")


if __name__ == "__main__":
    main()
