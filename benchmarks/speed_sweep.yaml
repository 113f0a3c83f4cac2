# The sweep that benchmarks.speed times: 20 values of one sub-model's parameter.
base: lean
grid:
  models.margin_ridge.penalty:
    [110, 160, 210, 260, 310, 360, 410, 510, 610, 710, 810, 910, 1110, 1310, 1510, 1810, 2110, 2510, 3010, 4010]
