# One view of a game: what plays and expected goals show.
features:
  - diff.rating.{xg,attempts}
  - diff.team.{xg_5v5_adj,corsi_5v5_adj,xg_pp,xg_pk,minors,faceoffs}_diff60.{decay12,decay45}
  - diff.team.xg*_adj_diff60.decay45
  - diff.roster.{impact,own_xg.decay100,finishing.decay100}
  - diff.goalie.saved_above_expected.{decay30,decay120}
  - diff.rest.fatigue
  - game.neutral_site
