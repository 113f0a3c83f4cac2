"""The neural network sub-model (the article's Networks A and B), trained in TensorFlow and evaluated in numpy."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from salad.models.base import SubModel, split_train_validation
from salad.models.inference import NetworkWeights, Step
from salad.numerics.losses import compute_logit_losses
from salad.numerics.parameters import Count, NonNegative, Positive, ProperShare, Seed
from salad.utils.errors import ConfigError

BelowOne = Annotated[float, Field(ge=0, lt=1)]
CLASS_COUNT = 2  # a loss and a win
# Weights this much smaller than Glorot's, with a hidden bias this large, keep every ReLU unit active.
LINEAR_START_SCALE = 0.1
LINEAR_START_BIAS = 0.3


class Network(SubModel):
    """A neural network with one hidden ReLU layer and a softmax output, trained by SGD with momentum.

    Parameters
    ----------
    hidden : int, default 48
        Number of hidden units.
    dropout : float, default 0.5
        Dropout rate of the hidden layer.
    epochs : int, default 2000
        Maximum number of epochs.
    batch_size : int, default 50
        Rows per batch.
    learning_rate : float, default 0.005
        Initial learning rate.
    momentum : float, default 0.9
        SGD momentum.
    decay : float, default 0.001
        The rate after t batches is ``learning_rate / (1 + decay * t)``.
    l2 : float, default 0
        Penalty on the sum of the squared kernel weights.
    patience : int or None, default 50
        Epochs without improvement before early stopping. None runs every epoch on all rows.
    validation : {"fixed", "redrawn"}, default "fixed"
        "fixed" holds out the same rows throughout. "redrawn" resamples the validation rows each epoch, as the article
        does, so they overlap earlier training rows.
    validation_share : float, default 0.1
        Fraction of the rows held out for early stopping.
    random_state : int, default 0
        Random seed.
    start : {"glorot", "linear"}, default "glorot"
        Weight initialisation. "linear" starts from a nearly constant linear function, which suits a weak signal.

    Attributes
    ----------
    best_epoch_ : int
        The epoch whose weights are retained.
    epochs_ : int
        Number of epochs run.

    Examples
    --------
    >>> from salad.models.network import Network
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> Network(hidden=4, epochs=2).fit(X, X[:, 0] > 0).predict_proba(X).shape
    (200, 2)
    """

    def __init__(
        self,
        hidden: Count = 48,
        dropout: BelowOne = 0.5,
        epochs: Count = 2000,
        batch_size: Count = 50,
        learning_rate: Positive = 0.005,
        momentum: BelowOne = 0.9,
        decay: NonNegative = 0.001,
        l2: NonNegative = 0.0,
        patience: Count | None = 50,
        validation: Literal["fixed", "redrawn"] = "fixed",
        validation_share: ProperShare = 0.1,
        random_state: Seed = 0,
        start: Literal["glorot", "linear"] = "glorot",
    ) -> None:
        self.hidden = hidden
        self.dropout = dropout
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.decay = decay
        self.l2 = l2
        self.patience = patience
        self.validation = validation
        self.validation_share = validation_share
        self.random_state = random_state
        self.start = start

    def _fit(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Step:
        from salad.models.network_training import GradientDescent  # TensorFlow is slow to import

        rng = np.random.default_rng(self.random_state)
        weights = initialise_weights(X.shape[1], self.hidden, rng)
        if self.start == "linear":
            weights = _scale_to_linear_regime(weights)
        optimiser = GradientDescent(
            weights,
            X,
            y,
            weight,
            batch_size=self.batch_size,
            dropout=self.dropout,
            learning_rate=self.learning_rate,
            momentum=self.momentum,
            decay=self.decay,
            l2=self.l2,
        )
        training_rows = np.arange(len(X))
        best_loss = np.inf
        self.best_epoch_ = 0
        for epoch in range(1, self.epochs + 1):
            if self.patience is not None and (epoch == 1 or self.validation == "redrawn"):
                training_rows, validation_rows = split_train_validation(len(X), self.validation_share, rng)
            weights = optimiser.run_epoch(rng.permutation(training_rows), rng)
            if not all(np.isfinite(array).all() for array in weights):
                raise ConfigError(f"The network diverged: lower its learning_rate from {self.learning_rate}.")

            is_best = True  # without early stopping, the last epoch is kept
            if self.patience is not None:
                loss = _compute_mean_loss(
                    NetworkWeights(*weights), X[validation_rows], y[validation_rows], weight[validation_rows]
                )
                is_best = loss < best_loss
                best_loss = min(best_loss, loss)
                if not is_best and epoch - self.best_epoch_ >= self.patience:
                    break
            if is_best:
                self.best_epoch_ = epoch
                self.weights_ = weights
        self.epochs_ = epoch
        return NetworkWeights(*self.weights_)


def initialise_weights(input_count: int, hidden_count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return Glorot-uniform initial weights: the hidden kernel and bias, then the output kernel and bias."""
    weights = []
    for fan_in, fan_out in [(input_count, hidden_count), (hidden_count, CLASS_COUNT)]:
        limit = np.sqrt(6 / (fan_in + fan_out))
        kernel = rng.uniform(-limit, limit, (fan_in, fan_out))
        bias = np.zeros(fan_out)
        weights += [kernel, bias]
    return [array.astype(np.float32) for array in weights]


def _scale_to_linear_regime(weights: list[np.ndarray]) -> list[np.ndarray]:
    """Scale down the kernels in `weights` and raise the hidden bias, so that the network is initially linear."""
    hidden_kernel, hidden_bias, output_kernel, output_bias = weights
    return [
        hidden_kernel * LINEAR_START_SCALE,
        hidden_bias + LINEAR_START_BIAS,
        output_kernel * LINEAR_START_SCALE,
        output_bias,
    ]


def _compute_mean_loss(network: NetworkWeights, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> float:
    """Return the weighted mean log loss of `network` on `X` and `y`."""
    return float(weight @ compute_logit_losses(network.predict_logits(X), y) / weight.sum())
