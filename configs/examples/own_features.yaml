# Features from a function, given to one sub-model beside the `key` set.
#   salad backtest --config configs/examples/own_features.yaml --seasons 2011-2019
extends: default
features:
  functions: ["own_features.py:recent_form"]
sets:
  key_and_form: [key, "diff.extra.*"]
models:
  logistic_c: {set: key_and_form}
