import io

import pandas as pd

from salad.utils.serialization import to_csv, to_csv_with_arrow


def test_both_csv_writers_give_the_same_values():
    frame = pd.DataFrame(
        {
            "=name": ["=1+1", 'a "quoted", text', None],
            "date": pd.to_datetime(["2024-01-13", None, "2024-01-15"]),
            "p_home": [0.1 + 0.2, None, 1.0],
            "home_win": [True, False, True],
        }
    )
    expected = pd.read_csv(io.StringIO(to_csv(frame)))
    assert expected["'=name"][0] == "'=1+1"
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(to_csv_with_arrow(frame))), expected)
