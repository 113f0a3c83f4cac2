name: tiny
seed: 3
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
  weights:
    k:
      goals:
        weight: 0.7
        drift_per_game: 3.0e-05
        variance_in_autumn: 0.007
        summer_keeps: 0.9
      shots:
        weight: 0.25
        drift_per_game: 0.02
        variance_in_autumn: 0.1
        summer_keeps: 0.7
      attempts:
        weight: 0.15
        drift_per_game: 0.02
        variance_in_autumn: 0.1
        summer_keeps: 0.7
      xg:
        weight: 0.2
        drift_per_game: 0.001
        variance_in_autumn: 0.04
        summer_keeps: 0.7
    war:
      box_score_prior:
        goals_decay100: 0.04
        assists_decay100: 0.04
        shots_decay100: 0.006
        plus_minus_decay100: 0.03
        team_shots_decay100: 0.006
        minutes_decay25: 0.001
      impact: 0.55
      even_strength:
        plus_minus_decay100: 0.03
        assists_decay100: 0.1
        minutes_decay8: 0.004
      finishing:
        goals_decay100: 0.25
        shooting_decay100: 0.2
        finishing_decay100: 0.1
      special_teams:
        pp_goals_decay100: 0.4
        xg_pp_decay100: 0.05
        xg_pk_decay100: 0.1
      penalties:
        penalty_diff_decay100: 0.08
      prime_age: 27
      goals_lost_per_year: 0.004
    value:
      even_offence:
        xg_5v5_created_decay100: 0.07
        xg_5v5_created_decay25: 0.03
        goals_5v5_created_decay100: 0.06
        playmaking_decay100: 0.11
        team_shots_decay100: 0.008
        shot_volume_decay100: 0.008
        minutes_decay25: 0.002
      finishing:
        shooting_decay100: 0.08
        scoring_decay100: 0.08
        scoring_decay25: 0.04
      power_play:
        xg_pp_decay100: 0.12
        goals_pp_decay100: 0.1
        pp_scoring_decay100: 0.09
        playmaking_decay100: 0.03
      even_defence:
        xg_5v5_allowed_decay100: -0.09
        xg_5v5_allowed_decay25: -0.07
        team_shots_allowed_decay25: -0.008
        team_goals_allowed_decay100: -0.08
        corsi_5v5_diff_decay100: 0.004
        plus_minus_decay100: 0.02
      penalty_kill:
        xg_pk_decay100: 0.15
        goals_pk_decay100: 0.03
      penalties:
        penalty_diff_decay100: 0.09
        pim_decay100: -0.004
      impact:
        even_offence: 0.07
        even_defence: 0.05
      prime_age: 27
      goals_lost_per_year: 0.003
    goalie:
      saving:
        saved_above_average_decay10: 0.12
        saved_above_average_decay30: 0.12
        saved_above_average_decay120: 0.12
        saved_above_expected_decay120: 0.08
      prime_age: 27
      goals_lost_per_year: 0.005
      goals_lost_back_to_back: 0.07
    fatigue:
      back_to_back: 1.0
      rested: -0.2
      games_in_13_days: 0.15
      overnight_travel: 0.025
sets:
  all:
    features:
    - '*'
    components: null
    importance: null
  box_scores:
    features:
    - diff.rating.{goals,shots,elo}
    - diff.team.{goals_net,shots_ev,pp_shots,pim}_diff60.{decay6,decay45}
    - diff.team.{rebound,playoff_race}
    - diff.goalie.{saved_above_average.decay30,goals_against60.decay120,start_share.last10}
    - diff.roster.{goals,assists,plus_minus}.decay100
    - diff.rest.fatigue
    - game.neutral_site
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
    - diff.team.{shots_ev_diff60.decay6,rebound,playoff_race}
    - diff.roster.{war,impact,team_shots_allowed.decay8}
    - diff.goalie.{war,goals_against60.decay120,shots_against60.last20}
    - diff.rest.{fatigue,long_break}
    - game.neutral_site
    components: null
    importance: null
  form:
    features:
    - diff.rating.form
    - diff.team.{shots_ev,corsi_all,xg_best,goals_net}_diff60.{decay6,decay12}
    - diff.team.{rebound,playoff_race}
    - diff.goalie.saved_above_average.decay10
    - diff.rest.{fatigue,days,long_break,travel,jet_lag}
    - game.neutral_site
    components: null
    importance: null
  goals:
    features:
    - diff.roster.{value_*,shot_volume.decay25}
    - diff.rating.{k_offence,k_defence}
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
  players:
    features:
    - diff.roster.{war,value,impact,age,stars.decay100,minutes.decay8,war.best}
    - diff.roster.{team_shots,corsi_5v5_diff}.decay8
    - diff.goalie.{war,start_share.last10}
    - diff.rest.fatigue
    - game.neutral_site
    components: null
    importance: null
  plays:
    features:
    - diff.rating.{xg,attempts}
    - diff.team.{xg_5v5_adj,corsi_5v5_adj,xg_pp,xg_pk,minors,faceoffs}_diff60.{decay12,decay45}
    - diff.team.xg*_adj_diff60.decay45
    - diff.roster.{impact,own_xg.decay100,finishing.decay100}
    - diff.goalie.saved_above_expected.{decay30,decay120}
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
    - '{home,away}.rating.{k,form,goals_offence,goals_defence,shots_offence,shots_defence,xg_offence,xg_defence}'
    - '{home,away}.team.{goals_net,shots_ev}_diff60.{decay6,prior}'
    - '{home,away}.team.{fenwick_5v5_adj_diff60.last20,rebound,playoff_race}'
    - '{home,away}.team.{xg_pp_diff60,xg_pk_diff60,minors_diff60,faceoffs_diff60,power_play_pct,penalty_kill_pct}.decay45'
    - '{home,away}.rest.{fatigue,days,travel,long_break}'
    - '{home,away}.roster.{war,impact,age,war.defence,war.best,stars.decay100,minutes.decay8}'
    - '{home,away}.roster.value_{finishing,even_defence,power_play,penalty_kill,penalties}'
    - '{home,away}.goalie.{war,age,start_share.last10,goals_against60.decay120}'
    - '{home,away}.goalie.{saved_above_expected.decay30,saved_above_average.decay10}'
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
  total_weight: 1.0
  shrinkage: null
stakes:
  kelly_fraction: 0.2
  game_cap: 0.015
  night_cap: 0.06
  min_edge: 0.02
  max_disagreement: 0.12
  bankroll: null
  books: []
  markets:
  - moneyline
  - puck_line
  - total
