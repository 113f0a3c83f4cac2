import numpy as np
import pandas as pd
from hypothesis import given, strategies as st

from salad.features.timeline import RatioStatistics, Timeline

START = pd.Timestamp("2020-01-01")
GAMES = st.lists(
    st.tuples(st.integers(1, 4), st.integers(0, 59), st.integers(-9, 9)),
    max_size=40,
    unique_by=lambda g: g[:2],
)
QUERIES = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 60)), min_size=1, max_size=10)


def build_timeline(games):
    rows = pd.DataFrame(games, columns=["entity", "day", "value"], dtype=int)
    return Timeline(
        rows.assign(date=START + pd.to_timedelta(rows["day"], "D"), season=rows["day"] // 20), "entity"
    )


def query_timeline(timeline, queries):
    entity, day = map(pd.Series, zip(*queries, strict=True))
    return timeline.before(entity, START + pd.to_timedelta(day, "D"))


@given(GAMES, QUERIES)
def test_window_sums_match_reference_loop(games, queries):
    timeline = build_timeline(games)
    window = query_timeline(timeline, queries)
    values = timeline.rows[["value"]].to_numpy()
    sums = [
        window.total(values),
        window.last(3).total(values),
        window.in_season(1).total(values),
        window.decayed(values, 2, 3, 0.5),
    ]
    for index, (entity, day) in enumerate(queries):
        earlier = sorted(((d, value) for w, d, value in games if w == entity and d < day), reverse=True)
        expected = [
            sum(value for _, value in earlier),
            sum(value for _, value in earlier[:3]),
            sum(value for d, value in earlier if d // 20 == 1),
            sum(
                value * 0.5 ** (games_ago / 2) * 0.5 ** (3 - d // 20)
                for games_ago, (d, value) in enumerate(earlier)
            ),
        ]
        np.testing.assert_allclose([window_sums[index, 0] for window_sums in sums], expected, atol=1e-9)
        np.testing.assert_equal(
            window.latest(timeline.rows["value"])[index], earlier[0][1] if earlier else np.nan
        )


def test_missing_value_is_excluded_from_ratio():
    ratios = RatioStatistics.from_terms({"rate": (np.array([4, np.nan, 2]), np.ones(3))})
    window = query_timeline(build_timeline([(1, 0, 0), (1, 1, 0), (1, 2, 0)]), [(1, 3), (1, 2), (1, 0)])
    np.testing.assert_equal(ratios.divide_sums(window.total(ratios.terms))[:, 0], [3, 4, np.nan])


def test_windows_apply_article_imputation_rules():
    timeline = build_timeline([(1, 0, 9), (1, 21, 1), (1, 22, 2), (1, 23, 6)])
    ratios = RatioStatistics.from_terms({"rate": (timeline.rows["value"], np.ones(4))})
    windows = ratios.aggregate_season_windows(query_timeline(timeline, [(1, 21), (1, 22), (1, 24)]), 1, [2])
    assert windows["season"][:, 0].tolist() == [9, 1, 3], "opening night takes the prior season"
    assert windows["last2"][:, 0].tolist() == [9, 1, 4], "too few games take the season to date"
