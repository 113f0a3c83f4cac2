import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from salad.cache import Cache
from salad.data.tables import Tables
from salad.shots.boosted import BoostedShotModel
from salad.shots.producers import PRODUCERS, expected_goals
from salad.shots.walk_forward import WalkForwardPredictor
from salad.utils.errors import InputError

pytestmark = pytest.mark.slow

DISTINCT_PRODUCERS = [name for name in PRODUCERS if name != "empirical_paper"]
ON_GOAL = ["goal", "shot"]
UNBLOCKED = ["goal", "shot", "miss"]
STRENGTH = ["home_skaters", "away_skaters", "home_goalie_in", "away_goalie_in"]


def compute_expected_goals(tables, season, producers=DISTINCT_PRODUCERS):
    return expected_goals(tables, season, producers, Cache())


def read_plays_and_dates(tables, season):
    events = tables.read("events", [season])
    return events, events["game_id"].map(tables.games.set_index("game_id")["date"])


def mask_columns(events, columns, rows=True):
    return events.assign(**{name: events[name].mask(np.broadcast_to(rows, len(events))) for name in columns})


def truncate_tables(tables, season):
    return Tables({key: part for key, part in tables.parts.items() if key[1] <= season}, simulated=True)


@pytest.fixture(scope="module")
def first_season(league):
    return league.tables.list_seasons("events")[0]


@pytest.fixture(scope="module")
def baseline(league, first_season):
    return {
        season: compute_expected_goals(league.tables, season) for season in (first_season, first_season + 1)
    }


def test_producer_predicts_only_its_event_types(league, first_season, baseline):
    events, _ = read_plays_and_dates(league.tables, first_season + 1)
    for name, column in baseline[first_season + 1].items():
        applies = events["event"].isin(UNBLOCKED if name == "boosted" else ON_GOAL) & (events["seconds"] > 0)
        assert column.dtype == np.float32
        assert (column[~applies] == 0).all() and (column[applies] > 0).all() and (column <= 1).all()
        assert (events["event"] == "goal").sum() / column.sum() == pytest.approx(1, abs=0.05)


def test_empirical_paper_differs_from_empirical_only_slightly(league, first_season, baseline):
    paper = compute_expected_goals(league.tables, first_season + 1, ["empirical_paper"])["empirical_paper"]
    assert 0.95 < paper.corr(baseline[first_season + 1]["empirical"]) < 0.99999


def test_values_are_nan_only_until_min_training_goals(league, first_season, baseline):
    _, dates = read_plays_and_dates(league.tables, first_season)
    unknown = dates[baseline[first_season].isna().any(axis=1)]
    assert unknown.min() == dates.min() and unknown.max() < dates.quantile(0.3)


@pytest.mark.parametrize(
    ("season_offset", "date_quantile"), [(0, 0.6), (1, 0.3), (1, 0.6)]
)  # before and after New Year
@pytest.mark.parametrize("change", ["scramble", "delete"])
def test_future_plays_do_not_change_earlier_values(
    league, first_season, baseline, season_offset, date_quantile, change
):
    season = first_season + season_offset
    events, dates = read_plays_and_dates(league.tables, season)
    before = (dates < dates.quantile(date_quantile)).to_numpy()
    if change == "scramble":
        rng = np.random.default_rng(0)
        for name in ["event", "is_home", "x", "y", "player_id", "goalie_id", *STRENGTH]:
            events.loc[~before, name] = events[name].array[rng.permutation(np.flatnonzero(~before))]
        events.loc[~before, "shot_type"] = "a-new-kind"
        changed = compute_expected_goals(league.tables.merge_frames({"events": events}), season)
        assert not changed[~before].equals(baseline[season][~before])
        changed = changed[before]
    else:
        games = league.tables.games
        kept = games[games["date"] <= dates[before].max()]
        plays = league.tables.read("events", range(first_season, season + 1))
        frames = {"games": kept, "events": plays[plays["game_id"].isin(kept["game_id"])]}
        changed = compute_expected_goals(
            Tables.from_frames(frames | {"players": league.tables.read("players")}), season
        )
    np.testing.assert_array_equal(changed, baseline[season][before])


def test_outcome_affects_only_later_dates(league, first_season, baseline):
    events, dates = read_plays_and_dates(league.tables, first_season + 1)
    day = dates.quantile(0.5, interpolation="lower")
    shots = events[(dates == day) & events["event"].isin(ON_GOAL)].groupby("game_id").tail(1).index
    events.loc[shots, "event"] = events["event"][shots].map({"goal": "shot", "shot": "goal"})
    events.loc[shots, "goalie_id"] = pd.NA
    changed = compute_expected_goals(league.tables.merge_frames({"events": events}), first_season + 1)
    original = baseline[first_season + 1]
    np.testing.assert_array_equal(changed.loc[shots], original.loc[shots])
    assert (changed[dates > day] != original[dates > day]).any().all()


@pytest.mark.parametrize("columns", [["x", "y", "shot_type", "player_id"], STRENGTH, ["x", "y", *STRENGTH]])
@pytest.mark.parametrize("season_offset", [0, 1])
def test_totals_are_calibrated_with_null_locations_or_strength(league, first_season, columns, season_offset):
    events = league.tables.read("events", range(first_season + season_offset, first_season + 2))
    tables = truncate_tables(league.tables, first_season + 1).merge_frames(
        {"events": mask_columns(events, columns)}
    )
    produced = compute_expected_goals(tables, first_season + 1)
    goals = (read_plays_and_dates(tables, first_season + 1)[0]["event"] == "goal").sum()
    assert produced.notna().all().all()
    np.testing.assert_allclose(goals / produced.sum(), 1, atol=0.06)


def test_season_without_plays_is_empty_and_skipped_in_training(league, first_season):
    parts = {key: part for key, part in league.tables.parts.items() if key != ("events", first_season + 1)}
    assert compute_expected_goals(Tables(parts), first_season + 1).shape == (0, 4)
    assert compute_expected_goals(Tables(parts), first_season + 2, ["parametric"]).notna().all().all()


def test_new_date_reuses_cached_models_and_matches_uncached_values(
    league, first_season, baseline, tmp_path, monkeypatch
):
    tables = truncate_tables(league.tables, first_season + 1)
    cache = Cache(tmp_path)
    events, dates = read_plays_and_dates(tables, first_season + 1)
    yesterday = Tables(
        {key: part for key, part in tables.parts.items() if key != ("events", first_season + 1)}
    )
    expected_goals(
        yesterday.merge_frames({"events": events[dates < dates.max()]}), first_season + 1, ["boosted"], cache
    )
    monkeypatch.setattr(BoostedShotModel, "fit", lambda *_: pytest.fail("refitted"))
    monkeypatch.setattr(BoostedShotModel, "fit_update", lambda *_: pytest.fail("updated again"))
    assert expected_goals(tables, first_season + 1, ["boosted"], cache).equals(
        baseline[first_season + 1][["boosted"]]
    )


def test_unknown_producer_raises_with_suggestion(league, first_season):
    with pytest.raises(InputError, match="Did you mean 'boosted'"):
        compute_expected_goals(league.tables, first_season, ["bosted"])


def test_january_update_tracks_recording_change(league, first_season, monkeypatch):
    """This season, the simulated scorers record most goals at one distance from the goal line."""
    events, dates = read_plays_and_dates(league.tables, first_season + 1)
    is_goal = events["event"].eq("goal")
    is_moved = is_goal & (np.arange(len(events)) % 10 > 0)
    tables = league.tables.merge_frames({"events": events.assign(x=events["x"].mask(is_moved, 60))})
    updated = compute_expected_goals(tables, first_season + 1, ["boosted", "parametric"])
    monkeypatch.setattr(WalkForwardPredictor, "_select_update_rows", lambda *_: None)
    without_update = compute_expected_goals(tables, first_season + 1, ["boosted", "parametric"])

    is_later = dates >= pd.Timestamp(first_season + 2, 1, 1)
    assert updated[~is_later].equals(without_update[~is_later]) and updated["parametric"].equals(
        without_update["parametric"]
    )
    shots = is_later & events["event"].isin(UNBLOCKED)
    auc_without_update, auc_updated = (
        roc_auc_score(is_goal[shots], baseline["boosted"][shots]) for baseline in (without_update, updated)
    )
    assert auc_updated > auc_without_update + 0.1
