"""The candidates for a team's next game, and their participation in its earlier games."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from salad.data.tables import Tables
from salad.features.lineups import LineupOverrides
from salad.features.timeline import GameWindow, Timeline
from salad.hockey.games import SIDE_KEY, get_opponent_values, split_into_sides

RECENT_GAMES = 20
NO_ROW = -1


@dataclass(frozen=True)
class Candidates:
    """The players who could play in some teams' next games. Every field has one row per candidate."""

    rows: pd.DataFrame
    """`player_id`, the team's row index as `side`, that row's columns, and the flags `confirmed`, `healthy` (see
    `LineupOverrides`) and `changed_team`, which means that the player's last game was for another team."""
    window: GameWindow
    """The player's earlier games: those in which a skater dressed or a goalie started."""
    team_window: GameWindow
    """The team's earlier games."""
    season_games: np.ndarray
    """The number of games that the team has played this season."""
    recent_rows: np.ndarray
    """The player's row of `Appearances.by_player`, or `NO_ROW`, in the team's last games this season, newest first."""

    def get_recent(self, values: pd.Series, fill_value: float) -> np.ndarray:
        """Return `values`, a column of `Appearances.by_player`, at `recent_rows`, with `fill_value` for `NO_ROW`."""
        return np.append(values, fill_value)[self.recent_rows]

    @cached_property
    def is_playoff_opener(self) -> np.ndarray:
        """Whether the game is the team's first of the playoffs, for each candidate."""
        last_was_playoff = self.team_window.latest(self.team_window.rows["playoff"].astype(float)) == 1
        return self.rows["playoff"].to_numpy() & ~last_was_playoff


class Appearances:
    """The games of `season` and the one before for which skaters, or goalies if `goalies` is true, dressed.

    It reads only results and box scores, so that training on every season fits no shot model. `without_backups`
    drops the unused goalies, as some sources do.
    """

    def __init__(self, tables: Tables, season: int, goalies: bool, without_backups: bool = False) -> None:
        self.tables = tables
        self.season = season
        self.goalies = goalies
        self.teams = Timeline(_list_team_results(tables, season), "team")
        team_games = self.teams.rows[[*SIDE_KEY, "season", "date", "team", "margin"]]
        box_scores = tables.read_box_scores("goalies" if goalies else "skaters", [season - 1, season])
        rows = box_scores.merge(team_games.reset_index(names="team_game"))
        if goalies:
            rows["played"] = rows["starter"]
            rows = rows[rows["starter"] | rows["toi_seconds"].ne(0)] if without_backups else rows
        else:
            rows = rows.assign(played=True, is_defence=rows["position"].eq("D")).drop(columns="position")
        self.by_player = Timeline(rows, "player_id")
        self.played = Timeline(rows[rows["played"]], "player_id") if goalies else self.by_player

        # The index in `by_player` by team game and player. The extra row and column are the target of index -1.
        self._row_indices = np.full((len(team_games) + 1, len(self.by_player.entities) + 1), NO_ROW, np.int32)
        rows = self.by_player.rows
        player_indices = self.by_player.entities.get_indexer(rows["player_id"])
        self._row_indices[rows["team_game"], player_indices] = rows.index
        self._has_dressed = sparse.csr_array(
            (np.ones(len(rows), bool), (rows["team_game"], player_indices)), self._row_indices.shape
        )

    def find_candidates(self, teams: pd.DataFrame, lineup_overrides: LineupOverrides) -> Candidates:
        """Return the candidates for each row of `teams`, excluding those in `lineup_overrides.out`.

        They are the team's roster if it is known, and otherwise its recent players who have not joined another team.
        """
        team_window = self.teams.before(teams["team"], teams["as_of"])
        rows = self._list_possible_players(teams, lineup_overrides, team_window)

        player = rows["player_id"]
        dressed = self.by_player.before(player, rows["as_of"])
        rows["changed_team"] = (dressed.latest(dressed.rows["team"]) != rows["team"]) & (dressed.games > 0)
        rows["healthy"] = player.isin(lineup_overrides.healthy)
        is_confirmed_elsewhere = ~rows["confirmed"] & player.isin(lineup_overrides.confirmed["player_id"])
        is_elsewhere = rows["changed_team"] | player.isin(lineup_overrides.rosters["player_id"])
        is_unavailable = (rows.pop("only_recent") & is_elsewhere) | player.isin(lineup_overrides.out)
        rows = rows[~(is_unavailable | is_confirmed_elsewhere)].reset_index(drop=True)

        side = rows["side"].to_numpy()
        season_window = team_window.in_season(self.season)
        team_games = season_window.stop[:, None] - 1 - np.arange(RECENT_GAMES)
        team_games[team_games < season_window.start[:, None]] = NO_ROW
        return Candidates(
            rows=rows,
            window=self.played.before(rows["player_id"], rows["as_of"]),
            team_window=team_window[side],
            season_games=season_window.games[side],
            recent_rows=self.get_row_indices(team_games[side].T, rows["player_id"]).T,
        )

    def get_row_indices(self, team_games: np.ndarray, player_ids: pd.Series) -> np.ndarray:
        """Return the index in `by_player`, or `NO_ROW`, of `player_ids` in the rows `team_games` of `teams`."""
        return self._row_indices[team_games, self.by_player.entities.get_indexer(player_ids)]

    def _list_possible_players(
        self, teams: pd.DataFrame, lineup_overrides: LineupOverrides, team_window: GameWindow
    ) -> pd.DataFrame:
        """Return each side's confirmed players, then its roster or, without one, the players of its recent games."""
        side, team_game = team_window.last(RECENT_GAMES).list_row_indices()
        in_window = sparse.csr_array(
            (np.ones(len(side), bool), (side, team_game)), (len(teams), len(self._row_indices))
        )
        side, player_indices = (in_window @ self._has_dressed).sorted_indices().nonzero()
        recent_players = pd.DataFrame({"side": side, "player_id": self.by_player.entities[player_indices]})
        players = recent_players.assign(confirmed=False, only_recent=True)
        if len(lineup_overrides.confirmed) or len(lineup_overrides.rosters):
            confirmed = self._join_sides(lineup_overrides.confirmed, teams).assign(confirmed=True)
            rosters = self._join_sides(lineup_overrides.rosters, teams).assign(confirmed=False)
            sources = [confirmed, rosters, players[~np.isin(side, rosters["side"])]]
            players = pd.concat(sources).drop_duplicates(["side", "player_id"], ignore_index=True)
        return players.join(teams[["team", "is_home", "date", "as_of", "playoff"]], on="side")

    def _join_sides(self, players: pd.DataFrame, teams: pd.DataFrame) -> pd.DataFrame:
        """Filter `players` to this object's position group, and join each to its team's rows of `teams`."""
        position = self.tables.players["position"]
        goalie_ids = self.tables.read("goalies", [self.season - 1, self.season], ["player_id"])["player_id"]
        is_goalie = players["player_id"].isin(position.index[position == "G"].union(goalie_ids.unique()))
        sides = teams[["team"]].reset_index(names="side").merge(players[is_goalie == self.goalies])
        return sides[["side", "player_id"]].assign(only_recent=False)


def _list_team_results(tables: Tables, season: int) -> pd.DataFrame:
    """Return a row per side of the finished games of `season` and the one before, with its goal `margin` and wins."""
    teams = split_into_sides(tables.games[tables.games["season"].between(season - 1, season)])
    score = np.where(teams["is_home"], teams["home_score"], teams["away_score"]).astype(float)
    margin = score - get_opponent_values(score)
    return teams[[*SIDE_KEY, "season", "date", "team", "playoff"]].assign(
        margin=margin,
        wins_for=1.0 * (margin > 0),
        wins_against=1.0 * (margin < 0),
        regulation_wins_against=1.0 * (margin < 0) * teams["decided_in"].eq("REG"),
    )
