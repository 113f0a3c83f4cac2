# Two more sub-models: a scikit-learn classifier, and a class from a file beside this one.
#   salad backtest --config configs/examples/own_estimator.yaml --seasons 2011-2019
extends: default
models:
  discriminant:
    kind: sklearn.discriminant_analysis.LinearDiscriminantAnalysis
    set: key
    solver: lsqr
    shrinkage: 0.1
  splines: {kind: "own_estimator.py:SplineLogistic", set: key, knots: 3}
