"""Synthetic season files, with the columns and the known traps of sportsdataverse's."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from salad.data.simulated.scoresheet import BOOK
from salad.hockey import calendar
from salad.hockey.teams import TEAMS

YEARS = range(2010, 2028)
REBUILT_AT = pd.Timedelta(hours=8, minutes=5)  # each day, in UTC
# Each series of files has a release at the primary URL and a directory in the mirror.
SERIES_PATHS = {
    "game_info": ("nhl_game_info", "game_info"),
    "nhl_schedule": ("nhl_schedules", "schedules"),
    "skater_box": ("nhl_skater_boxscores", "skater_box"),
    "goalie_box": ("nhl_goalie_boxscores", "goalie_box"),
    "game_rosters": ("nhl_game_rosters", "game_rosters"),
    "three_stars": ("nhl_three_stars", "three_stars"),
    "play_by_play_lite": ("nhl_pbp_lite", "pbp_lite"),
}
EVENT_TYPES = {"miss": "MISSED_SHOT", "block": "BLOCKED_SHOT"}
# Rendering takes as long as a sync, so tests that share their tables share the files too.
_renderings = {}
WORKBOOKS = "wsmadsen/Merge-NHL-Odds/abdd3843bcbea8df3f4292aba3784fbfcbe20942"
ODDSPORTAL = "davidxia3/sports_probabilistic_predictions/afe11c99c6c9f69797b59ad0fbccf0e8d61aaf51"
WORKBOOK_SEASONS = range(2007, 2020)


def get_release_path(stem, year):
    return f"sportsdataverse/sportsdataverse-data/releases/download/{SERIES_PATHS[stem][0]}/{stem}_{year}.parquet"


def get_mirror_path(stem, year):
    return (
        f"sportsdataverse/fastRhockey-nhl-data/main/nhl/{SERIES_PATHS[stem][1]}/parquet/{stem}_{year}.parquet"
    )


def encode_parquet(rows):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pandas(rows, preserve_index=False), sink, compression="gzip")
    return sink.getvalue().to_pybytes()


def _get_renderings(tables):
    """Return the files made so far from these tables. Keeping the tables stops their id from being used again."""
    _, files = _renderings.setdefault(id(tables), (tables, {}))
    return files


class SyntheticFiles:
    """The files are rebuilt each morning with the games of earlier days, unless they are `frozen_on` a day.

    `edits` maps a stem to a function of the file's rows. `holds` maps a stem and year to the season really in it.
    """

    def __init__(self, league):
        self.league = league
        self.tables = league.tables
        self.frozen_on = None
        self.edits = {}
        self.holds = {}
        self._rendered = _get_renderings(league.tables)

    def __call__(self, path, stem, year):
        year = int(year)
        if stem not in SERIES_PATHS or path not in (
            get_release_path(stem, year),
            get_mirror_path(stem, year),
        ):
            return None
        if stem in self.edits:
            rows = self.build_rows(stem, year)
            return None if rows is None else encode_parquet(self.edits[stem](rows))
        games = self._select_games(stem, year)
        edition = (stem, year, tuple(games.game_id), tuple(games.date), tuple(games.start_utc))
        if edition not in self._rendered:
            rows = self.build_rows(stem, year)
            self._rendered[edition] = None if rows is None else encode_parquet(rows)
        return self._rendered[edition]

    def build_rows(self, stem, year):
        """Return the rows of a file as it is today, or None if there is no such file."""
        games = self._select_games(stem, year)
        if year not in YEARS or games.empty:
            return None
        rows = getattr(self, f"_build_{stem}")(games)
        return rows if len(rows) else None

    def _select_games(self, stem, year):
        season = self.holds.get((stem, year), year - 1)
        built_on = (calendar.now() - REBUILT_AT).date()
        if self.frozen_on:
            built_on = min(built_on, pd.Timestamp(self.frozen_on).date())
        fixtures = {
            game_id: fixture
            for game_id, fixture in self.league.fixtures.items()
            if fixture["season"] == season
            and fixture["date"] < built_on
            and self.league.get_state(game_id) == "OFF"
        }
        games = self.tables.games[self.tables.games.game_id.isin(fixtures)].sort_values("game_id")
        return games.assign(
            date=[str(fixtures[game_id]["date"]) for game_id in games.game_id],
            start_utc=[fixtures[game_id]["start_utc"] for game_id in games.game_id],
        )

    def _build_game_info(self, games):
        return _build_key_columns(games).assign(
            game_type=np.where(games.playoff, "P", "R"),
            venue=games.venue,
            home_team_abbr=games.home,
            away_team_abbr=games.away,
            home_score=games.home_score.astype("int32"),
            away_score=games.away_score.astype("int32"),
            game_state="OFF",
        )

    def _build_nhl_schedule(self, games):
        """Only the ids and times are right, and pre-season games are mixed in."""
        rows = self._build_game_info(games).assign(
            game_time=[f"{start:%Y-%m-%dT%H:%M:%SZ}" for start in games.start_utc],
            home_score=3,
            away_score=4,
            venue="A synthetic wrong arena",
        )
        pre_season = rows.head(2).assign(game_id=rows.game_id.head(2) - 10_000, game_type="PR")
        return pd.concat([rows, pre_season[pre_season.game_id % 10**6 < 20_000]])[::-1]

    def _build_skater_box(self, games):
        lines = self._build_lines("skaters", games)
        names = {"shots": "shots_on_goal", "pp_goals": "power_play_goals", "blocks": "blocked_shots"}
        same = ["position", "goals", "assists", "plus_minus", "pim", "hits", "giveaways", "takeaways"]
        return _build_player_columns(lines).join(lines[[*same, *names]].rename(columns=names))

    def _build_goalie_box(self, games):
        lines = self._build_lines("goalies", games)
        has_won = (lines.home_score > lines.away_score) == lines.is_home
        gets_a_point = lines.decided_in.ne("REG") & ~lines.playoff
        decision = pd.Series(np.select([has_won, gets_a_point], ["W", "O"], "L"))
        longest = lines.toi_seconds == lines.groupby(["game_id", "is_home"]).toi_seconds.transform("max")

        def format_saves(prefix):
            return lines[f"{prefix}saves"].astype(str) + "/" + lines[f"{prefix}shots_against"].astype(str)

        return _build_player_columns(lines).assign(
            starter=lines.starter,
            decision=decision.where(longest),
            shots_against=lines.shots_against,
            saves=lines.saves,
            goals_against=lines.shots_against - lines.saves,
            save_shots_against=format_saves(""),
            even_strength_shots_against=format_saves("ev_"),
            power_play_shots_against=format_saves("pk_"),
        )

    def _build_game_rosters(self, games):
        skaters = self._build_lines("skaters", games)
        lines = pd.concat(
            [skaters, self._build_lines("goalies", games).assign(position="G")], ignore_index=True
        )
        return _build_key_columns(lines).assign(
            player_id=lines.player_id,
            full_name=lines["name"],
            team_abbr=lines.team,
            position_code=lines.position,
            shoots_catches=lines.shoots_catches,
        )

    def _build_three_stars(self, games):
        stars = games.melt("game_id", ["star1_id", "star2_id", "star3_id"], "star", "playerId").dropna()
        return stars.assign(star=stars.star.str[4].astype("int32"))

    def _build_play_by_play_lite(self, games):
        table = self.tables.read_arrow("events", games.season.unique())
        table = table.filter(pc.field("game_id").isin(pa.array(games.game_id, pa.int64())))
        events = table.drop_columns(["home_on_ice", "away_on_ice"]).to_pandas()
        if events.empty:
            return events
        events = events.merge(games[["game_id", "home", "away"]], how="left")
        direction = np.where((events.period % 2 == 1) == events.is_home, 1, -1)
        plays = events[["game_id", "period", "penalty_minutes", "home_skaters", "away_skaters"]].assign(
            event_idx=events.seq,
            event_type=events.event.replace(EVENT_TYPES).str.upper(),
            secondary_type=events.shot_type.str.title().replace({"Wrist": "Wrist Shot", "Slap": "Slap Shot"}),
            period_type=np.where(events.period < 4, "REGULAR", "OVERTIME"),
            period_seconds=events.seconds - 1200 * (events.period.astype(int) - 1),
            event_team_abbr=events.home.where(events.is_home != events.event.eq("block"), events.away),
            home_abbr=events.home,
            away_abbr=events.away,
            x=events.x * direction,
            y=events.y * direction,
            x_fixed=events.x.abs(),
            event_player_1_id=events.player_id,
            event_player_2_id=events.opponent_id.fillna(events.assist1_id),
            event_player_3_id=events.assist2_id,
            event_goalie_id=events.goalie_id,
            home_goalie_in=events.home_goalie_in.astype(float),
            away_goalie_in=events.away_goalie_in.astype(float),
        )
        for side in ("home", "away"):
            padded = pc.list_slice(table[f"{side}_on_ice"].fill_null([]), 0, 7, return_fixed_size_list=True)
            ids = pc.list_flatten(padded).to_numpy().reshape(-1, 7)[:, ::-1]
            plays[[f"{side}_on_{place}_id" for place in range(1, 8)]] = ids.astype(float)
        one_a_game = plays.drop_duplicates("game_id")
        shootouts = one_a_game.assign(event_type="GOAL", period=5, period_type="SHOOTOUT")
        stoppages = plays.sample(frac=0.2, random_state=0).assign(event_type="STOP")
        return pd.concat([plays, shootouts, stoppages], ignore_index=True)

    def _build_lines(self, table, games):
        lines = self.tables.read(table, games.season.unique()).merge(games)
        lines = lines.join(self.tables.players[["name", "shoots_catches"]], on="player_id")
        return lines.assign(team=lines.home.where(lines.is_home, lines.away))


def _build_key_columns(rows):
    season = rows.season.astype("int32")
    return pd.DataFrame({"game_id": rows.game_id, "season": season * 10_001 + 1, "game_date": rows.date})


def _build_player_columns(lines):
    minutes = (lines.toi_seconds // 60).astype(str).str.zfill(2)
    seconds = (lines.toi_seconds % 60).astype(str).str.zfill(2)
    return _build_key_columns(lines).assign(
        home_away=np.where(lines.is_home, "home", "away"),
        team_abbrev=lines.team,
        player_id=lines.player_id,
        player_name=lines["name"].str.replace(r"^(.)\S* ", r"\1. ", regex=True),
        toi=minutes + ":" + seconds,
    )


def build_workbook(tables, season):
    """Return a season's sheet of Sportsbook Reviews Online: two rows a game, with dates that have no year."""
    closes = _read_moneylines(tables, "sbr", "close").query("season == @season")
    if season not in WORKBOOK_SEASONS or closes.empty:
        return None
    opens = (
        _read_moneylines(tables, "sbr", "open")
        .set_index("game_id")
        .reindex(closes.game_id)
        .fillna({"home": ""})
    )
    rows = []
    for close, opening in zip(closes.to_dict("records"), opens.to_dict("records"), strict=True):
        for mark, side in (("V", "away"), ("H", "home")):
            rows.append(
                {
                    "Date": int(f"{close['date']:%m%d}"),
                    "VH": mark,
                    "Team": _format_workbook_team(close[side]),
                    "Final": close[f"{side}_score"],
                    "Open": opening[f"{side}_ml"],
                    "Close": close[f"{side}_ml"],
                }
            )
    file = io.BytesIO()
    pd.DataFrame(rows).to_excel(file, index=False, na_rep="NL")
    return file.getvalue()


def build_oddsportal_export(tables):
    """Return OddsPortal's closes, newest first. Playoff games are listed without prices."""
    games = _read_moneylines(tables, "oddsportal", "close")[::-1]
    names = {code: team.name for code, team in TEAMS.items()}
    export = pd.DataFrame(
        {
            "date": games.date.dt.strftime("%d %b %Y"),
            "season_type": games.playoff.map({True: "Play Offs", False: "Regular"}),
            "neutral": games.neutral_site.astype(int),
            "team_1": games.home.map(names),
            "team_2": games.away.map(names),
            "points_1": games.home_score,
            "points_2": games.away_score,
            "moneyline_1": games.home_ml.mask(games.playoff),
            "moneyline_2": games.away_ml.mask(games.playoff),
            "game_url": "made-up",
        }
    )
    return export.to_csv(index=False).encode()


def _read_moneylines(tables, source, timing):
    """A publisher's lines. A simulated league's own book stands in for each of them."""
    odds = tables.read("odds")
    return tables.games.merge(odds[odds.source.isin([source, BOOK]) & odds.timing.eq(timing)])


def _format_workbook_team(code):
    team = TEAMS[code]
    return f"NY{team.nickname}" if team.location == "New York" else team.location.replace(" ", "")
