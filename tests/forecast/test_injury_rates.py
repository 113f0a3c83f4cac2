"""The injury list's statuses and return dates, checked against the measured rates of playing."""

import pandas as pd
import pytest

import salad
from salad.data.schemas import INJURIES, SCRATCHES
from salad.hockey import calendar
from tests.conftest import TINY
from tests.small_league import DAY, TODAY, merge_frames

pytestmark = pytest.mark.slow
# The status, the return date, and the share of such skaters who played.
MEASURED_RATES = [
    ("out", TODAY + DAY, 6 / 834),
    ("out", TODAY, 12 / 32),
    ("out", TODAY - 3 * DAY, 12 / 32),
    ("doubtful", TODAY, 45 / 123),
    ("doubtful", TODAY - 3 * DAY, 45 / 123),
]


def project_lineups(*lineup_overrides):
    """Return today's projected lineups with `lineup_overrides`, indexed by player id."""
    forecaster = salad.open_forecaster(config=TINY)
    return forecaster.predict(lineup_overrides, None).lineups.set_index("player_id")


def store_reports(lineups, player_ids, statuses, return_dates, source=INJURIES):
    """Store a list from `source` that reports `player_ids`, with their teams from `lineups`."""
    reports = lineups.loc[player_ids, ["team"]].reset_index()
    reports = reports.assign(status=statuses, until=pd.to_datetime(return_dates))
    merge_frames(news=reports.assign(source=source, seen_utc=calendar.now(), date=TODAY))


@pytest.mark.parametrize("has_rosters", [False, True])
def test_listed_skaters_play_at_measured_rates(morning, has_rosters):
    baseline = project_lineups()
    # The five reports fall on two teams, so that the other skaters can fill the lineups.
    regulars = baseline.query("position == 'F' and team in ['CHI', 'ANA']").sort_values("chance")
    player_ids = regulars.groupby("team").tail(3).index[:5]
    statuses, return_dates, rates = zip(*MEASURED_RATES, strict=True)
    store_reports(baseline, player_ids, statuses, return_dates)
    if has_rosters:  # the league's rosters omit players on injured reserve
        merge_frames(rosters=baseline.drop(player_ids)[["team"]].reset_index().assign(date=TODAY))

    probabilities = project_lineups().chance.reindex(player_ids, fill_value=0).tolist()
    assert probabilities[0] == pytest.approx(rates[0], abs=0.01)
    assert probabilities[1:] == pytest.approx(rates[1:], abs=1e-4)

    season_lineups = salad.open_ratings(config=TINY).season_lineups
    by_day = pd.DataFrame(season_lineups.dress_probabilities, season_lineups.skaters.player_id)
    assert by_day.loc[player_ids, 0].tolist() == pytest.approx([0, *rates[1:]])


def test_scratch_override_or_missing_date_takes_precedence_over_rate(morning):
    baseline = project_lineups()
    player_ids = baseline.query("position == 'F' and team == 'CHI'").chance.nlargest(4).index
    scratched, undated, overridden_out, overridden_in = player_ids
    store_reports(baseline, player_ids, "out", [TODAY, None, TODAY, TODAY])
    store_reports(baseline, [scratched], "out", [TODAY], SCRATCHES)
    lineups = project_lineups(
        salad.Change(str(overridden_out), "out"), salad.Change(str(overridden_in), "in")
    )
    assert {scratched, undated, overridden_out}.isdisjoint(lineups.index)
    assert lineups.chance[overridden_in] == 1


def test_goalie_start_probability_is_scaled_by_rate(morning):
    baseline = project_lineups().query("position == 'G' and team == 'CHI'")
    starter = baseline.chance.idxmax()
    store_reports(baseline, [starter], "out", [TODAY])
    goalies = project_lineups().query("position == 'G' and team == 'CHI'")
    assert goalies.chance[starter] == pytest.approx(baseline.chance[starter] * 12 / 32, abs=0.02)
    assert goalies.chance.sum() == pytest.approx(1)
