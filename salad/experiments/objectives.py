"""The objectives of a sweep, and the least work that a trial must do to be scored on each."""

from collections.abc import Iterable
from dataclasses import dataclass

from salad.config.schema import Config
from salad.experiments.comparison import Comparison
from salad.experiments.paired_metrics import CLV, MARKET_PREFIX, PairedMetric, pair_clv, pair_markets
from salad.markets.kinds import MARKETS
from salad.models.config import StackConfig
from salad.utils.errors import ConfigError, NotEnoughDataError, suggest_choice

STACK = "stack"
MODEL_PREFIX = "models."
# The config sections that cannot change the forecast of the winner.
DEFAULT_OBJECTIVE_BY_SECTION = {"totals": "markets.total", "players": "markets.player_shots", "stakes": CLV}
MINIMAL_STACK = StackConfig(method="shrunk", bags=1, shrinkage=1000.0)


@dataclass(frozen=True)
class Objective:
    """What a sweep optimises. `name` is `stack`, `models.NAME`, `markets.NAME` or `clv`."""

    name: str

    @property
    def sub_model(self) -> str | None:
        """The name of the sub-model whose log loss is minimised, if any."""
        return self.name.removeprefix(MODEL_PREFIX) if self.name.startswith(MODEL_PREFIX) else None

    @property
    def market(self) -> str | None:
        """The name of the market whose log loss is minimised, if any besides the moneyline, which is the stack's."""
        market = self.name.removeprefix(MARKET_PREFIX)
        return market if market not in (self.name, "moneyline") else None

    @property
    def table_names(self) -> list[str]:
        """The tables of a `Backtest`, besides its forecasts, from which the objective is computed."""
        return ["placed_bets"] if self.name == CLV else ["market_losses"] if self.market else []

    @property
    def needs_players(self) -> bool:
        """Whether a trial must project the players."""
        return self.market is not None and MARKETS[self.market].is_player_prop

    def reduce_config(self, config: Config) -> Config:
        """Return `config` without the sub-models and the stacking that the objective does not depend on."""
        if self.sub_model not in config.models:
            return config
        models = {self.sub_model: config.models[self.sub_model]}
        return config.model_copy(update={"models": models, "stack": MINIMAL_STACK, "market_blend": False})

    def check_config(self, config: Config) -> None:
        """Raise `ConfigError` if the trial `config` lacks the objective's sub-model."""
        if self.sub_model is not None and self.sub_model not in config.models:
            hint = suggest_choice(self.sub_model, config.models)
            raise ConfigError(f"objective: the config has no sub-model '{self.sub_model}'. {hint}")

    def measure(self, comparison: Comparison) -> PairedMetric:
        """Return the objective in both runs. A sub-model that the first lacks is paired with the first's forecast."""
        if self.sub_model:
            base_column = self.sub_model if self.sub_model in comparison.games[0] else "p_home"
            return comparison.pair_columns(self.name, base_column, self.sub_model)
        if self.market:
            return pair_markets(*comparison.load_tables("market_losses"))[self.market]
        if self.name == CLV:
            bets = comparison.load_tables("placed_bets")
            if not any(table.loc[table["price"] != "close", "clv"].notna().any() for table in bets):
                raise NotEnoughDataError(
                    f"The objective 'clv' needs bets at opening lines and their closing lines, but seasons "
                    f"{comparison.first.record['seasons']} have none. `salad odds fetch` downloads past lines."
                )
            return pair_clv(*bets, comparison.games[0].index)
        return comparison.forecast._replace(name=self.name)


def select_objective(name: str | None, searched_keys: Iterable[str]) -> Objective:
    """Return the objective `name`, or raise `ConfigError`. By default, one that `searched_keys` can affect."""
    if name is None:
        defaults = {DEFAULT_OBJECTIVE_BY_SECTION.get(key.partition(".")[0], STACK) for key in searched_keys}
        return Objective(defaults.pop() if len(defaults) == 1 else STACK)
    names = [STACK, CLV, *(f"{MARKET_PREFIX}{market}" for market in MARKETS)]
    if name not in names and not Objective(name).sub_model:
        raise ConfigError(
            f"objective: '{name}' is not stack, models.NAME, markets.NAME or clv. {suggest_choice(name, names)}"
        )
    return Objective(name)
