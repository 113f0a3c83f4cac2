# Set 6: team statistics and roster quality together (86), for each side. Naive Bayes counts whatever two features share
# twice, so these overlap as little as they can.
features:
  - "{home,away}.rating.{k,form,goals_offence,goals_defence,shots_offence,shots_defence,xg_offence,xg_defence}"
  - "{home,away}.team.{goals_net,shots_ev}_diff60.{decay6,prior}"
  - "{home,away}.team.{fenwick_5v5_adj_diff60.last20,rebound,playoff_race}"
  - "{home,away}.team.{xg_pp_diff60,xg_pk_diff60,minors_diff60,faceoffs_diff60,power_play_pct,penalty_kill_pct}.decay45"
  - "{home,away}.rest.{fatigue,days,travel,long_break}"
  - "{home,away}.roster.{war,impact,age,war.defence,war.best,stars.decay100,minutes.decay8}"
  - "{home,away}.roster.value_{finishing,even_defence,power_play,penalty_kill,penalties}"
  - "{home,away}.goalie.{war,age,start_share.last10,goals_against60.decay120}"
  - "{home,away}.goalie.{saved_above_expected.decay30,saved_above_average.decay10}"
