import numpy as np
import pandas as pd
import pytest

from salad.cache import Cache
from salad.data.tables import Tables
from salad.shots.table import shot_table

DEFAULT_PLAY = {
    "period": 1,
    "is_home": True,
    "x": 79,
    "y": 10,
    "shot_type": "wrist",
    "home_skaters": 5,
    "away_skaters": 5,
    "home_goalie_in": True,
    "away_goalie_in": True,
}


@pytest.fixture
def shot_table_factory(league):
    """The shot table of one regular-season game with the given plays."""
    tables = league.tables
    game = tables.games[:1]
    empty_events = tables.read("events", tables.list_seasons("events")[:1])[:0]

    def build(*plays):
        rows = [
            DEFAULT_PLAY | {"seconds": second, "event": event} | overrides
            for second, event, overrides in plays
        ]
        events = pd.DataFrame(rows).assign(game_id=game["game_id"][0], seq=range(len(rows)))
        events = events.assign(**{name: None for name in empty_events if name not in events}).astype(
            empty_events.dtypes
        )
        frames = {"games": game, "events": events, "players": tables.read("players")}
        return shot_table(Tables.from_frames(frames), int(game["season"][0]), Cache())

    return build


def test_predictors_are_relative_to_goalie(league, shot_table_factory):
    players = league.tables.players
    goalie, shooter = (players.index[players["position"] == position][0] for position in "GD")
    shots = shot_table_factory(
        (90, "shot", {"away_skaters": 4, "goalie_id": goalie, "player_id": shooter}),
        (95, "goal", {"is_home": False, "away_skaters": 4, "x": 99, "y": -10}),
        (99, "goal", {"away_goalie_in": False, "away_skaters": 6, "y": 0, "goalie_id": goalie}),
    )
    np.testing.assert_allclose(shots[["angle", "distance"]], [[45, 200**0.5], [135, 200**0.5], [0, 10]])
    assert shots["manpower"].tolist() == ["short", "power-play", "pulled"]
    assert shots["home"].tolist() == ["away", "home", "away"]
    assert shots["shot_side"].tolist()[:2] == ["right", "left"]
    assert shots["lead"].tolist() == [0, 0, -1]
    assert shots.loc[0, ["minute", "position", "height"]].tolist() == [
        1.5,
        "defense",
        players["height_in"][goalie],
    ]
    assert shots["height"][1:].isna().all()


def test_rebound_and_rush_use_previous_play_in_period(shot_table_factory):
    shots = shot_table_factory(
        (10, "giveaway", {"is_home": False, "x": 40}),
        (13, "shot", {}),
        (15, "shot", {}),
        (16, "miss", {"is_home": False}),
        (1200, "shot", {}),
        (1201, "shot", {"period": 2}),
    )
    assert shots["rush"].tolist() == [True, False, True, False, False]
    assert shots["rebound"].tolist() == [False, True, False, False, False]


@pytest.mark.parametrize(
    "plays",
    [
        [(9, "shot", {"x": 0}), (10, "goal", {"home_skaters": 1, "away_skaters": 0})],
        [(9, "shot", {}), (10, "penalty", {"is_home": False, "x": 0}), (10, "goal", {})],
    ],
)
def test_penalty_shot_is_neither_rebound_nor_rush(shot_table_factory, plays):
    assert shot_table_factory(*plays).iloc[-1][["penalty_shot", "rebound", "rush"]].tolist() == [
        True,
        False,
        False,
    ]


def test_table_excludes_carried_over_goals_blocks_and_shootouts(shot_table_factory):
    shots = shot_table_factory(
        (0, "goal", {}), (5, "block", {}), (9, "miss", {}), (3900, "goal", {"period": 5})
    )
    assert shots.index.tolist() == [2] and shots["lead"].tolist() == [1]


def test_typed_flag_requires_earlier_typed_misses(league):
    season = league.tables.list_seasons("events")[0]
    events = league.tables.read("events", [season])
    for type_of_misses in ("wrist", None):
        events.loc[events["event"] == "miss", "shot_type"] = type_of_misses
        shots = shot_table(league.tables.merge_frames({"events": events}), season, Cache())
        assert shots["typed"].equals((shots["date"] > shots["date"].min()) & bool(type_of_misses))
