# Set 3: the few features that matter most (16), among them the four that the article names.
features:
  - diff.rating.{k,goals,form,xg,elo}
  - diff.team.{fenwick_5v5_adj_diff60.last20,shots_ev_diff60.decay6,rebound}
  - diff.roster.{war,impact,stars.decay100,age}
  - diff.goalie.{war,start_share.last10}
  - diff.rest.fatigue
  - game.neutral_site
