# What each built-in feature set stands for on another league's games, which have only results and the user's columns.
# The sets are small, because a season may have only 200 games. A pattern here may match nothing.
core: &key [game.expected_margin, game.elo_log_odds, diff.rating.margin_*, diff.rest.back_to_back, game.neutral_site,
  diff.extra.*, game.extra.*]
key: *key
rates: [diff.team.margin.*, diff.rest.days, diff.rating.elo, game.neutral_site]
box_scores: [diff.team.win_rate.*]
goals: [diff.team.scored.season, diff.team.allowed.season]
players: [diff.team.margin.prior, diff.team.is_new]
plays: [diff.team.win_rate.season, diff.rest.days]
roster: [diff.rating.*, diff.team.margin.prior, diff.rest.games_in_6_days, diff.extra.*, game.extra.*]
form: [diff.team.*.last5, diff.rest.*]
team: [diff.rating.*, diff.team.*, diff.rest.*, game.*, diff.extra.*]
team_roster: [home.rating.margin, away.rating.margin, game.elo_log_odds, diff.rating.margin_*, diff.team.margin.last5,
  diff.rest.days, diff.extra.*, game.extra.*]
all: ["*"]
