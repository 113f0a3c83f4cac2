# One view of a game: the last few weeks and the schedule.
features:
  - diff.rating.form
  - diff.team.{shots_ev,corsi_all,xg_best,goals_net}_diff60.{decay6,decay12}
  - diff.team.{rebound,playoff_race}
  - diff.goalie.saved_above_average.decay10
  - diff.rest.{fatigue,days,long_break,travel,jet_lag}
  - game.neutral_site
