name: tiny
seed: 0
refit: season
first_layer: walk_forward
train_seasons: null
target: margin
season_weight: 1.0
market_blend: false
features:
  expected_goals: []
  exclude: []
  functions: []
  files: []
sets:
  all:
    features:
    - '*'
    components: null
    importance: null
  components:
    features:
    - '*'
    components: 15
    importance: null
  core:
    features:
    - diff.rating.{k,goals,form}
    - diff.team.{shots_ev_diff60.decay6,rebound}
    - diff.roster.war
    - diff.goalie.war
    - diff.rest.fatigue
    - game.neutral_site
    components: null
    importance: null
  important:
    features:
    - '*'
    components: null
    importance:
      keep: 1079
      trees: 10000
      rows_per_tree: 200
      features_per_tree: 100
  key:
    features:
    - diff.rating.{k,goals,form,xg,elo}
    - diff.team.{fenwick_5v5_adj_diff60.last20,shots_ev_diff60.decay6,rebound}
    - diff.roster.{war,impact,stars.decay100,age}
    - diff.goalie.{war,start_share.last10}
    - diff.rest.fatigue
    - game.neutral_site
    components: null
    importance: null
  roster:
    features:
    - '{home,away}.roster.war'
    - diff.roster.{war,war.forwards,war.defence,war.best,impact,age}
    - diff.roster.war_{even_strength,finishing,special_teams,penalties}
    - diff.roster.{stars,goals,assists,plus_minus,team_goals}.{decay25,decay100}
    - diff.roster.{minutes,team_shots,team_xg,corsi_5v5_diff,xg_5v5_diff}.{decay8,decay25,decay100}
    - diff.roster.{shots,own_xg,pp_goals,shooting}.decay100
    - diff.goalie.{war,age,back_to_back,start_share.last10,start_share.last40}
    - diff.goalie.saved_above_{average,expected}.{decay10,decay30,decay120}
    components: null
    importance: null
  team:
    features:
    - diff.rating.{k,goals,form,xg,elo}
    - '{home,away}.rating.{k_offence,k_defence}'
    - diff.team.{goals_net,shots_ev,corsi_all,xg_best}_diff60.{decay6,decay12,decay90,prior}
    - diff.team.fenwick_5v5_adj_diff60.{last20,season}
    - diff.team.{goals_5v5,xg_5v5_adj,xg_pp,xg_pk,pp_goals,minors,faceoffs,takeaways}_diff60.decay45
    - diff.team.{power_play_pct,penalty_kill_pct,win_pct}.season
    - diff.team.rebound
    - '{home,away}.rest.fatigue'
    - diff.rest.back_to_back
    - game.{neutral_site,playoff}
    components: null
    importance: null
  team_roster:
    features:
    - diff.rating.{k,goals,form,xg,elo,k_offence,k_defence}
    - diff.team.{goals_net,shots_ev,corsi_all,xg_best}_diff60.{decay6,decay12,decay90,prior}
    - diff.team.fenwick_5v5_adj_diff60.{last20,season}
    - diff.team.{goals_5v5,xg_5v5_adj,xg_pp,xg_pk,pp_goals,minors}_diff60.decay45
    - diff.team.{win_pct.season,rebound}
    - diff.rest.{fatigue,back_to_back}
    - game.neutral_site
    - '{home,away}.roster.war'
    - diff.roster.{war,war.forwards,war.defence,war.best,impact,age}
    - diff.roster.war_{even_strength,finishing,special_teams,penalties}
    - diff.roster.{stars,goals,assists,plus_minus,team_goals}.{decay25,decay100}
    - diff.roster.{minutes,team_shots,team_xg,corsi_5v5_diff,xg_5v5_diff}.{decay8,decay25,decay100}
    - diff.roster.{own_xg,pp_goals,shooting}.decay100
    - diff.goalie.{war,age,back_to_back,start_share.last10}
    - diff.goalie.saved_above_{average,expected}.{decay10,decay30,decay120}
    components: null
    importance: null
models:
  ridge:
    kind: ridge
    set: key
    target: null
    season_weight: null
    stack_share: 1.0
    penalty: 200.0
  lasso:
    kind: bagged_lasso
    set: team
    target: null
    season_weight: null
    stack_share: 1.0
    bags: 2
    penalties: 8
    folds: 2
    smallest_penalty: 0.03
stack:
  method: shrunk
  bags: 3
  shrinkage: 300.0
