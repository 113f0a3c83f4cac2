import pandas as pd
import pytest

import salad
from salad.data.store import Store
from salad.data.tables import Tables
from salad.utils.workspace import Workspace

# Made-up games: id, start in New York, home, away.
GAMES = [
    (2023020001, "2024-01-02 19:00", "MTL", "TOR"),
    (2023020002, "2024-01-13 19:00", "STL", "NYR"),
    (2023020003, "2024-01-14 13:00", "ARI", "LAK"),
    (2023020004, "2024-01-16 19:00", "BOS", "BUF"),
    (2023020005, "2024-01-17 19:00", "BOS", "BUF"),
    (2023020006, "2024-01-20 19:00", "EDM", "CGY"),
    (2023020007, "2024-01-21 19:00", "CGY", "EDM"),
    (2023020008, "2023-12-30 19:00", "NJD", "TBL"),
    (2022020001, "2023-01-02 19:00", "MTL", "TOR"),
]

# Made-up players: id, name, position, birth year, and the numbers of their games of 2023, negative if away.
PLAYERS = [
    (9000001, "Aaro Virtanen", "C", 1995, [2]),
    (9000002, "Benoît Lefèvre", "D", 1996, [-2]),
    (9000003, "Gus Keeper", "G", 1990, [2]),
    (9000004, "Nicholas Brandt", "L", 1998, [4, 5]),
    (9000005, "Tom Mover", "R", 1993, [1, -4]),
    (9000006, "Sam Twin", "C", 1998, [6, -7]),
    (9000007, "Sam Twin", "D", 2004, [6, -7]),
    (9000008, "Sid Scratch", "C", 1997, [4]),
]


def build_player_frames():
    people = pd.DataFrame(PLAYERS, columns=["player_id", "name", "position", "born", "games"])
    dressed = people.explode("games").astype({"games": int})
    dressed = dressed.assign(
        game_id=2023020000 + dressed.games.abs(), is_home=dressed.games > 0, toi_seconds=900
    )
    return {
        "players": people.assign(birth_date=pd.to_datetime(people.born.astype("str"), format="%Y")),
        "skaters": dressed.query("position != 'G'"),
        "goalies": dressed.query("position == 'G'").assign(starter=True),
    }


@pytest.fixture(scope="session")
def made_up_tables():
    games = pd.DataFrame(GAMES, columns=["game_id", "start", "home", "away"])
    start = pd.to_datetime(games.start)
    games = games.assign(
        season=games.game_id // 1_000_000,
        date=start.dt.normalize(),
        start_utc=start.dt.tz_localize("America/New_York").dt.tz_convert("UTC"),
        playoff=False,
        neutral_site=False,
        home_score=3,
        away_score=2,
        decided_in="REG",
    )
    return Tables.from_frames({"games": games} | build_player_frames())


@pytest.fixture
def store(made_up_tables, tmp_path):
    """The default workspace's store, holding the made-up games."""
    store = Store(Workspace(tmp_path / "home"))
    store.update(lambda _: made_up_tables)
    return store


@pytest.fixture
def imported(store, tmp_path):
    """Imports a file of these lines into the made-up games."""

    def imported(*lines, name="odds.csv", **options):
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
        return salad.import_odds(tmp_path / name, **options)

    return imported


@pytest.fixture
def response():
    """A made-up response of The Odds API, with the away team's outcome first."""
    outcomes = [{"name": "Toronto Maple Leafs", "price": -150}, {"name": "Montréal Canadiens", "price": 130}]
    totals = [{"name": "Over", "price": -110, "point": 6}, {"name": "Under", "price": -110, "point": 6}]
    markets = [{"key": "totals", "outcomes": totals}, {"key": "h2h", "outcomes": outcomes}]
    return [
        {
            "commence_time": "2024-01-03T00:10:00Z",
            "home_team": "Montréal Canadiens",
            "away_team": "Toronto Maple Leafs",
            "bookmakers": [{"key": "book", "last_update": "2024-01-02T18:00:00Z", "markets": markets}],
        }
    ]


@pytest.fixture
def real_games(real_tables, tmp_path):
    """The default workspace's store, holding the real games and players, and no odds."""
    store = Store(Workspace(tmp_path / "home"))
    kept = ("games", "players", "skaters", "goalies")
    store.update(lambda _: Tables({key: part for key, part in real_tables.parts.items() if key[0] in kept}))
    return store
