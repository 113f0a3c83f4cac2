"""Table perturbations, for tests of which data a forecast depends on."""

import numpy as np
import pandas as pd

from salad.data.schemas import SCHEMAS, STARS
from salad.data.tables import Tables

PER_GAME_TABLES = ("skaters", "goalies", "events", "odds")


def read_frames(tables, seasons=None):
    return {name: tables.read(name, seasons) for name in ("games", *PER_GAME_TABLES)} | {
        "players": tables.read("players")
    }


def _mask_from_day(frames, day):
    games = frames["games"]
    later = games["game_id"][games["date"] >= day]
    return {name: frames[name]["game_id"].isin(later).to_numpy() for name in ("games", *PER_GAME_TABLES)}


def delete_from_day(tables, day):
    """Move the games from `day` on to the schedule, and drop the players who first appear in them."""
    frames = read_frames(tables)
    later = _mask_from_day(frames, day)
    retained = {name: frames[name][~rows] for name, rows in later.items()}
    seen = pd.concat(retained[name]["player_id"] for name in ("skaters", "goalies", "events"))
    players = frames["players"][frames["players"]["player_id"].isin(seen.dropna())]
    schedule = frames["games"][later["games"]][list(SCHEMAS["schedule"].columns)]
    return Tables.from_frames(retained | {"players": players, "schedule": schedule}, tables.simulated)


def scramble_from_day(tables, day, keep_lineups=False):
    """Permute all records among the games from `day` on, and swap each game's winner."""
    frames, rng = read_frames(tables), np.random.default_rng(0)
    later = _mask_from_day(frames, day)

    def shuffle_columns(name, *groups):
        rows = np.flatnonzero(later[name])
        for columns in groups:
            order = np.arange(len(later[name]))
            order[rows] = rng.permutation(rows)
            frames[name][columns] = frames[name][columns].iloc[order].reset_index(drop=True)

    def get_other_columns(name, *fixed):
        return [column for column in SCHEMAS[name].columns if column not in ("game_id", *fixed)]

    games, scores = frames["games"], ["home_score", "away_score"]
    games.loc[later["games"], scores] = games.loc[later["games"], scores[::-1]].to_numpy() + 1
    shuffle_columns("games", ["decided_in"], list(STARS))
    shuffle_columns("skaters", get_other_columns("skaters", "is_home", "player_id", "position"))
    shuffle_columns("goalies", get_other_columns("goalies", "is_home", "player_id", "starter"))
    shuffle_columns("events", get_other_columns("events", "seq", "period", "seconds", "event"), ["event"])
    shuffle_columns("odds", ["home_ml", "away_ml"])
    if not keep_lineups:
        frames["goalies"].loc[later["goalies"], "starter"] ^= True
        for name in ("skaters", "goalies"):
            frames[name].loc[later[name], "is_home"] ^= True
    return Tables.from_frames(frames, tables.simulated)


def add_heavy_loss(tables, game_id):
    """Change `game_id` to a home loss, with five more goals against the starter."""
    game = tables.games[tables.games["game_id"] == game_id]
    goalies = tables.read("goalies").query("game_id == @game_id")
    goalies.loc[goalies["is_home"] & goalies["starter"], "shots_against"] += 5
    changed_game = game.assign(
        away_score=game[["home_score", "away_score"]].max(axis=1) + 5, decided_in="REG"
    )
    return tables.merge_frames({"games": changed_game, "goalies": goalies})
