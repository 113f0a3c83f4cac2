# The public API. `__init__.py` imports each of these names on first use.

from .betting.bet_import import import_bets as import_bets
from .betting.bets import (
    add_bet as add_bet,
    list_bets as list_bets,
    remove_bet as remove_bet,
    settle_bet as settle_bet,
)
from .betting.chain import export_ledger as export_ledger, verify_ledger as verify_ledger
from .betting.ledger import read_ledger as read_ledger
from .betting.price_changes import (
    fetch_current_odds as fetch_current_odds,
    import_odds as import_odds,
    remove_odds as remove_odds,
)
from .betting.record import (
    advised_bets as advised_bets,
    compare_challengers as compare_challengers,
    record as record,
    summarise_record as summarise_record,
)
from .betting.returns import summarise_bets as summarise_bets
from .config.loading import load_config as load_config
from .config.schema import Config as Config
from .config.settings import settings as settings
from .data.doctor import doctor as doctor
from .data.import_export import export_tables as export_tables, import_tables as import_tables
from .data.league.sync import sync as sync
from .data.simulated import simulate_league as simulate_league
from .data.store import load_tables as load_tables
from .evaluation.runs import Run as Run, list_runs as list_runs, load_run as load_run
from .experiments.ablation import ablate as ablate
from .experiments.comparison import compare as compare, compare_many as compare_many
from .experiments.demo import demo as demo, demo_workspace as demo_workspace
from .experiments.evaluate import backtest as backtest, cv as cv, write_report as write_report
from .experiments.status import clear_cache as clear_cache, clear_problems as clear_problems, status as status
from .experiments.sweep import sweep as sweep
from .forecast.explanation import explain as explain
from .forecast.game_summary import game_story as game_story
from .forecast.lineup_overrides import Change as Change
from .forecast.nightly import (
    forecast_games as forecast_games,
    open_forecaster as open_forecaster,
    price_markets as price_markets,
)
from .forecast.player_forecast import project_players as project_players
from .forecast.player_profile import player_career as player_career
from .forecast.ratings import open_ratings as open_ratings, ratings as ratings
from .forecast.season_odds import season_outlook as season_outlook, simulate as simulate
from .forecast.team_profile import playoff_odds_by_date as playoff_odds_by_date, team_season as team_season
from .importers.odds.downloads import fetch_odds as fetch_odds
from .importers.odds.files import list_odds as list_odds
from .markets.grid import score_grids as score_grids, score_markets as score_markets
from .players.distributions import price_players as price_players
from .service.health import check_health as check_health
from .service.watch import watch as watch
from .shots.backtest import backtest_shots as backtest_shots
from .shots.evaluation import evaluate_shots as evaluate_shots
from .shots.heat_map import load_shot_map as load_shot_map, map_shots as map_shots
from .training.feature_matrix import feature_matrix as feature_matrix, list_features as list_features
from .training.sklearn_api import Salad as Salad, SeasonHeldOut as SeasonHeldOut, WalkForward as WalkForward
from .training.stored_model import train as train
from .utils.errors import SaladError as SaladError
from .web.publishing import publish as publish
from .web.server import serve as serve
