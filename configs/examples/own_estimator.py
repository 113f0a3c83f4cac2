"""A sub-model of your own is any scikit-learn classifier. Its input is already imputed and scaled."""

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer


class SplineLogistic(ClassifierMixin, BaseEstimator):
    """A logistic regression on a smooth curve of each feature."""

    def __init__(self, knots=4, alpha=10.0):
        self.knots = knots
        self.alpha = alpha

    def fit(self, X, y, sample_weight=None):
        steps = make_pipeline(SplineTransformer(self.knots, degree=2), LogisticRegression(alpha=self.alpha))
        self.pipeline_ = steps.fit(X, y, logisticregression__sample_weight=sample_weight)
        self.classes_ = self.pipeline_.classes_
        return self

    def predict_proba(self, X):
        return self.pipeline_.predict_proba(X)
