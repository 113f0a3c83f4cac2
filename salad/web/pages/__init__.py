"""The page registry, keyed by the `page` query parameter, in menu order."""

from typing import Any

from salad.utils.registry import Registry

# Each is a subclass of `salad.web.page.Page`, which is not imported here because its links need this registry.
PAGES = Registry[Any](
    tonight="salad.web.pages.tonight:TonightPage",
    standings="salad.web.pages.standings:StandingsPage",
    playoffs="salad.web.pages.standings:PlayoffOddsPage",
    ratings="salad.web.pages.ratings:RatingsPage",
    shots="salad.web.pages.shot_map:ShotMapPage",
    backtests="salad.web.pages.backtests:BacktestsPage",
    record="salad.web.pages.record:RecordPage",
    game="salad.web.pages.game:GamePage",
    team="salad.web.pages.team:TeamPage",
    player="salad.web.pages.player:PlayerPage",
    search="salad.web.pages.search:SearchPage",
)
