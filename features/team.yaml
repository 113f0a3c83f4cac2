# Set 1: broad team statistics (44). `salad features` lists every name.
features:
  - diff.rating.{k,goals,form,xg,elo}
  - "{home,away}.rating.{k_offence,k_defence}"
  - diff.team.{goals_net,shots_ev,corsi_all,xg_best}_diff60.{decay6,decay12,decay90,prior}
  - diff.team.fenwick_5v5_adj_diff60.{last20,season}
  - diff.team.{goals_5v5,xg_5v5_adj,xg_pp,xg_pk,pp_goals,minors,faceoffs,takeaways}_diff60.decay45
  - diff.team.{power_play_pct,penalty_kill_pct,win_pct}.season
  - diff.team.rebound
  - "{home,away}.rest.fatigue"
  - diff.rest.back_to_back
  - game.{neutral_site,playoff}
