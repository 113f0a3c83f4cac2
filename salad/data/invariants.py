"""Hockey's invariants for a game's result, box score and plays, which every imported or synced game must satisfy.

The tolerances admit every game of 2007-08 to 2023-24. A check is skipped where its inputs are unknown.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from salad.data.merging import match_games
from salad.data.schemas import MAX_GAME_SECONDS
from salad.hockey.games import SIDE_KEY, get_opponent_values, get_team_codes, split_into_sides
from salad.hockey.rules import FULL_STRENGTH, OVERTIME_SECONDS, PERIOD_SECONDS, REGULATION_SECONDS

RESULT = "result"
BOX_SCORE = "box score"
PLAYS = "plays"
COMPONENT_TABLES = {RESULT: ("games",), BOX_SCORE: ("skaters", "goalies"), PLAYS: ("events",)}
"""The tables of each component of a game. A component is accepted or rejected as a whole."""

SKATER_COUNT_RANGE = (14, 21)
MIN_SKATER_SECONDS = 4 * REGULATION_SECONDS
MIN_GOALIE_SECONDS = REGULATION_SECONDS // 2
MAX_ICE_TIME_RATIO = 1.1  # of the nominal total, which extra attackers and timing errors exceed
MAX_GOALIE_GOALS = 1  # goals that no skater is credited with
MAX_EMPTY_NET_GOALS = 4
MAX_SAVE_DIFFERENCE = 3
MAX_FOREIGN_SKATERS = 10

type SeasonRows = Mapping[str, pa.Table]
"""One season's rows of `games`, `skaters`, `goalies` and `events`."""


class Violation(NamedTuple):
    """The first invariant that one component of a game violates."""

    game_id: int
    component: str
    reason: str


def validate_games(
    stored: SeasonRows, merged: SeasonRows, incoming_ids: Mapping[str, set[int]]
) -> tuple[SeasonRows, list[Violation]]:
    """Return `merged` with each invalid component reverted to its `stored` rows, and the violations.

    `incoming_ids` holds the games to check for each component. A rejected result reverts the whole game.
    """
    violations: list[Violation] = []
    rows = dict(merged)

    def reject(component: str, reasons: pd.Series) -> None:
        if reasons.empty:
            return
        violations.extend(Violation(game_id, component, reason) for game_id, reason in reasons.items())
        is_rejected = match_games(reasons.index)
        for name in list(rows) if component == RESULT else COMPONENT_TABLES[component]:
            rows[name] = pa.concat_tables([rows[name].filter(~is_rejected), stored[name].filter(is_rejected)])

    reject(RESULT, _check_results(rows, incoming_ids[RESULT]))
    if game_ids := incoming_ids[BOX_SCORE] - {violation.game_id for violation in violations}:
        reject(BOX_SCORE, _check_box_scores(rows, game_ids))
        # This runs second, so that box scores that are already rejected do not count towards a player's usual team.
        reject(BOX_SCORE, _check_team_membership(rows, game_ids - {each.game_id for each in violations}))
    if game_ids := incoming_ids[PLAYS] - {each.game_id for each in violations if each.component == RESULT}:
        reject(PLAYS, _check_plays(rows, game_ids))
    if game_ids := _find_changed_results(stored["games"], rows["games"]):
        reject(RESULT, _check_changed_results(rows, game_ids))
    return rows, violations


def _check_results(rows: SeasonRows, game_ids: set[int]) -> pd.Series:
    games = rows["games"].filter(match_games(game_ids)).to_pandas()
    is_wide = (games["home_score"] - games["away_score"]).abs() > 1
    message = "decided_in is {decided_in}, but the score is {home_score}-{away_score}"
    return _describe_first_violations(games, {message: is_wide & games["decided_in"].ne("REG")})


def _check_box_scores(rows: SeasonRows, game_ids: set[int]) -> pd.Series:
    sides = _summarize_sides(rows, game_ids)
    has_skaters = sides["skater_count"].notna() | sides["opponent_skater_count"].notna()
    sides["skater_count"] = sides["skater_count"].fillna(0)
    max_seconds = MAX_ICE_TIME_RATIO * sides["max_game_seconds"]
    saved_shots = sides["shots"] - sides["goals"]
    rules = {
        "{team} has {skater_count:.0f} skaters": (
            has_skaters & _is_outside(sides["skater_count"], *SKATER_COUNT_RANGE)
        ),
        "{team}'s skaters' toi_seconds sum to {skater_seconds:.0f}, which does not fit the game's length": (
            _is_outside(sides["skater_seconds"], MIN_SKATER_SECONDS, FULL_STRENGTH * max_seconds)
        ),
        "{team}'s goalies' toi_seconds sum to {goalie_seconds:.0f}, which does not fit the game's length": (
            _is_outside(sides["goalie_seconds"], MIN_GOALIE_SECONDS, max_seconds)
        ),
        "{team} has {starter_count:.0f} starting goalies": _is_outside(sides["starter_count"], 1, 1),
        **_build_score_rules(sides),
        "{team} has {assists:.0f} assists on {score:.0f} goals": sides["assists"] > 2 * sides["score"],
        "{team} has {shots:.0f} shots and {goals:.0f} goals": saved_shots <= 0,
        "{team}'s goalies have no saves": sides["saves"].eq(0),
        "{team} has {shots:.0f} shots and {goals:.0f} goals, against {opponent_saves:.0f} opposing saves": (
            (saved_shots - sides["opponent_saves"]).abs() > MAX_SAVE_DIFFERENCE
        ),
    }
    return _describe_first_violations(sides, rules)


def _build_score_rules(sides: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the rules that compare a box score with the final score."""
    return {
        "{team} scored {score:.0f} in play, but its skaters have {goals:.0f} goals": (
            _is_outside(sides["score"] - sides["goals"], 0, MAX_GOALIE_GOALS)
        ),
        "{team} conceded {opponent_score:.0f} in play, but its goalies allowed {goals_allowed:.0f}": (
            _is_outside(sides["opponent_score"] - sides["goals_allowed"], 0, MAX_EMPTY_NET_GOALS)
        ),
    }


def _check_team_membership(rows: SeasonRows, game_ids: set[int]) -> pd.Series:
    """Find the games whose players are listed twice or mostly belong to other teams. Trades move only a few."""
    sides = _read_sides(rows["games"])[[*SIDE_KEY, "team"]]
    appearances = pd.concat(
        rows[name].select([*SIDE_KEY, "player_id"]).to_pandas().assign(is_goalie=name == "goalies")
        for name in COMPONENT_TABLES[BOX_SCORE]
    ).merge(sides)
    games_by_team = appearances.groupby(["player_id", "team"]).size().rename("game_count").reset_index()
    usual_teams = games_by_team.sort_values("game_count").drop_duplicates("player_id", keep="last")
    players = appearances[appearances["game_id"].isin(game_ids)].merge(games_by_team)
    players = players.merge(usual_teams, on="player_id", suffixes=("", "_usual"))

    is_foreign = players["game_count"] < players["game_count_usual"]
    side_key = [players[column] for column in SIDE_KEY]
    foreign_skater_count = (is_foreign & ~players["is_goalie"]).groupby(side_key).transform("sum")
    # A traded goalie counts as foreign only until his second game for the new team.
    is_foreign_goalie = is_foreign & players["is_goalie"] & players["game_count"].eq(1)
    from_same_team = is_foreign_goalie.groupby([*side_key, players["team_usual"]]).transform("sum")
    is_own_goalie = players["is_goalie"] & ~is_foreign_goalie
    has_own_goalie = is_own_goalie.groupby(players["game_id"]).transform("any")
    foreign_goalie_count = is_foreign_goalie.groupby(players["game_id"]).transform("sum")
    rules = {
        "player {player_id} is listed twice": players.duplicated(["game_id", "player_id"]),
        "most of {team}'s skaters usually play for other teams": foreign_skater_count > MAX_FOREIGN_SKATERS,
        "{team}'s goalies usually play for {team_usual}": (
            is_foreign_goalie & ((from_same_team > 1) | (~has_own_goalie & (foreign_goalie_count > 1)))
        ),
    }
    return _describe_first_violations(players, rules)


def _check_plays(rows: SeasonRows, game_ids: set[int]) -> pd.Series:
    columns = [*SIDE_KEY, "event", "period", "seconds", "player_id"]
    plays = rows["events"].select(columns).filter(match_games(game_ids)).to_pandas()
    period_end = plays["period"].astype(int) * PERIOD_SECONDS
    shots = plays[plays["event"].isin(["goal", "shot"]) & plays["player_id"].notna()]
    dressed = pd.concat(
        rows[name].select([*SIDE_KEY, "player_id"]).filter(match_games(game_ids)).to_pandas()
        for name in COMPONENT_TABLES[BOX_SCORE]
    )
    is_undressed = shots.merge(dressed, how="left", indicator=True).set_index(SIDE_KEY)["_merge"].ne("both")
    totals = (
        plays[SIDE_KEY]
        .assign(
            goal_count=plays["event"].eq("goal"),
            saved_shot_count=plays["event"].eq("shot"),
            mistimed_count=_is_outside(plays["seconds"], period_end - PERIOD_SECONDS, period_end),
        )
        .groupby(SIDE_KEY)
        .sum()
        .assign(undressed_share=is_undressed.groupby(level=SIDE_KEY).mean())
    )
    sides = _summarize_sides(rows, game_ids).join(totals, on=SIDE_KEY).fillna(dict.fromkeys(totals, 0))
    # The plays of old games list goals and penalties only.
    has_saved_shots = sides.groupby("game_id")["saved_shot_count"].transform("sum") > 0
    rules = {
        "{team} scored {score:.0f} in play, but its plays have {goal_count:.0f} goals": (
            sides["goal_count"] != sides["score"]
        ),
        "{mistimed_count:.0f} of {team}'s plays have seconds outside their period": sides["mistimed_count"]
        > 0,
        "{team}'s plays have {saved_shot_count:.0f} saved shots, against {opponent_saves:.0f} opposing saves": (
            has_saved_shots
            & ((sides["saved_shot_count"] - sides["opponent_saves"]).abs() > MAX_SAVE_DIFFERENCE)
        ),
        "most of {team}'s shots are by players who are not in its box score": (
            sides["skater_count"].notna() & (sides["undressed_share"] > 0.5)
        ),
    }
    return _describe_first_violations(sides, rules)


def _find_changed_results(stored: pa.Table, merged: pa.Table) -> set[int]:
    """Return the ids of the stored games whose teams, score or `decided_in` differ in `merged`."""
    columns = ["game_id", "home", "away", "home_score", "away_score", "decided_in"]
    versions = pa.concat_tables([stored, merged]).select(columns).to_pandas().drop_duplicates()
    return set(versions["game_id"][versions.duplicated("game_id")])


def _check_changed_results(rows: SeasonRows, game_ids: set[int]) -> pd.Series:
    """Find the changed results that contradict the game's box score or, if it has none, its plays."""
    sides = _summarize_sides(rows, game_ids)
    with_plays_only = set(rows["events"]["game_id"].unique().to_pylist()) & game_ids
    with_plays_only -= set(sides["game_id"][sides["skater_count"].notna()])
    reasons = [
        _describe_first_violations(sides, _build_score_rules(sides)),
        _check_team_membership(rows, game_ids),
        _check_plays(rows, with_plays_only),
    ]
    return pd.concat(reasons).groupby(level=0).first()


def _read_sides(games: pa.Table) -> pd.DataFrame:
    """Return two rows for each game, with the side's code as `team` and its goals before any shootout as `score`."""
    sides = split_into_sides(games.to_pandas())
    score = sides["home_score"].where(sides["is_home"], sides["away_score"]).astype(float)
    losing_score = np.minimum(sides["home_score"], sides["away_score"])
    return sides.assign(
        team=get_team_codes(sides), score=score.mask(sides["decided_in"].eq("SO"), losing_score)
    )


def _summarize_sides(rows: SeasonRows, game_ids: set[int]) -> pd.DataFrame:
    """Return the box score totals of each side of `game_ids`. A total is NaN if any of its terms is unknown."""
    sides = _read_sides(rows["games"].filter(match_games(game_ids)))
    overtime_limit = np.where(sides["playoff"], MAX_GAME_SECONDS, REGULATION_SECONDS + OVERTIME_SECONDS)
    sides["max_game_seconds"] = np.where(sides["decided_in"].eq("REG"), REGULATION_SECONDS, overtime_limit)

    skaters = _sum_by_side(rows["skaters"], game_ids, ["toi_seconds", "goals", "assists", "shots"])
    skaters = skaters.rename(columns={"toi_seconds": "skater_seconds", "row_count": "skater_count"})
    goalies = _sum_by_side(rows["goalies"], game_ids, ["toi_seconds", "starter", "shots_against", "saves"])
    goalies = goalies.rename(columns={"toi_seconds": "goalie_seconds", "starter": "starter_count"})
    sides = sides.join(skaters, on=SIDE_KEY).join(goalies, on=SIDE_KEY)
    sides["goals_allowed"] = sides["shots_against"] - sides["saves"]
    for column in ("score", "saves", "skater_count"):
        sides[f"opponent_{column}"] = get_opponent_values(sides[column])
    return sides


def _sum_by_side(box_scores: pa.Table, game_ids: Iterable[int], columns: list[str]) -> pd.DataFrame:
    players = box_scores.filter(match_games(game_ids)).select([*SIDE_KEY, *columns]).to_pandas()
    values = players.set_index(SIDE_KEY).astype(float).assign(row_count=1.0)
    # Some sources give an unused backup nulls instead of zeros.
    values = values.mask(values.isna() & values["toi_seconds"].eq(0).to_numpy()[:, None], 0)
    return values.groupby(level=SIDE_KEY).sum(skipna=False)


def _is_outside(values: pd.Series, low: float | pd.Series, high: float | pd.Series) -> pd.Series:
    """Return whether each value is below `low` or above `high`, which is false for NaN."""
    return (values < low) | (values > high)


def _describe_first_violations(rows: pd.DataFrame, rules: Mapping[str, pd.Series]) -> pd.Series:
    """Return each failing game's first reason by `game_id`. `rules` maps a message template to the failing `rows`."""
    reasons: dict[int, str] = {}
    for template, is_violated in rules.items():
        if not is_violated.any():
            continue
        for row in rows[is_violated].drop_duplicates("game_id").to_dict("records"):
            reasons.setdefault(row["game_id"], template.format_map(row))
    return pd.Series(reasons, dtype="str")
