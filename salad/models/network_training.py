"""The neural network's training loop, in which a whole epoch is one XLA-compiled TensorFlow call."""

import math
import os
from contextlib import suppress

import numpy as np

# TensorFlow reads these as it loads. Its oneDNN notice ignores the log level.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import tensorflow as tf

with suppress(RuntimeError):  # TensorFlow is already initialised, so its thread counts are fixed
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)

# XLA compiles once per shape. Padding to a multiple of this lets folds of any size share the result.
ROW_BLOCK = 24_000
BYTE_VALUES = 256
BYTES_PER_RAW_DRAW = 8


class GradientDescent:
    """One network's training by stochastic gradient descent: its data, its current weights and their momentum."""

    def __init__(
        self,
        weights: list[np.ndarray],
        X: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray,
        *,
        batch_size: int,
        dropout: float,
        learning_rate: float,
        momentum: float,
        decay: float,
        l2: float,
    ) -> None:
        padded_rows = (len(X) // ROW_BLOCK + 1) * ROW_BLOCK
        labels = np.column_stack([1 - y, y])
        self.data = [_pad_rows(array, padded_rows) for array in (X, labels, weight)]
        self.padding_row = len(X)  # has weight 0, and pads the last batch

        self.batch_size = min(batch_size, len(X))
        max_batches = padded_rows // self.batch_size + 1
        hidden_units = len(weights[1])
        self.batches = np.zeros((max_batches, self.batch_size), np.int32)
        self.dropout_noise = np.zeros((max_batches, self.batch_size, hidden_units), np.uint8)

        self.weights = [tf.constant(array) for array in weights]
        self.velocity = [tf.constant(np.zeros_like(array)) for array in weights]
        self.hyperparameters = tf.constant([dropout, learning_rate, momentum, decay, l2], tf.float32)
        self.completed_steps = tf.constant(0)

    def run_epoch(self, rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Train for one epoch on the row indices `rows`, in that order, and return the updated weights."""
        steps = math.ceil(len(rows) / self.batch_size)
        self.batches[:] = self.padding_row
        self.batches.reshape(-1)[: len(rows)] = rows
        noise = self.dropout_noise[:steps].reshape(-1)
        random_bytes = rng.bit_generator.random_raw(noise.size // BYTES_PER_RAW_DRAW + 1).view(np.uint8)
        noise[:] = random_bytes[: noise.size]
        self.weights, self.velocity, self.completed_steps = _train_epoch(
            self.weights,
            self.velocity,
            self.data,
            tf.constant(self.batches),
            tf.constant(self.dropout_noise),
            self.completed_steps,
            tf.constant(steps),
            self.hyperparameters,
        )
        return [tensor.numpy() for tensor in self.weights]


def _pad_rows(array: np.ndarray, row_count: int) -> tf.Tensor:
    """Return `array` as a float32 tensor, zero-padded to `row_count` rows."""
    padded = np.zeros((row_count, *array.shape[1:]), np.float32)
    padded[: len(array)] = array
    return tf.constant(padded)


def _make_tensor_spec(rank: int, dtype: tf.DType = tf.float32) -> tf.TensorSpec:
    """Return a spec with `rank` dynamic dimensions, so that a new shape does not cause retracing."""
    return tf.TensorSpec([None] * rank, dtype)


_KERNELS_AND_BIASES = [_make_tensor_spec(2), _make_tensor_spec(1), _make_tensor_spec(2), _make_tensor_spec(1)]


@tf.function(
    jit_compile=True,
    autograph=False,
    input_signature=[
        _KERNELS_AND_BIASES,  # weights
        _KERNELS_AND_BIASES,  # velocity
        [
            _make_tensor_spec(2),
            _make_tensor_spec(2),
            _make_tensor_spec(1),
        ],  # data: features, labels and row weights
        _make_tensor_spec(2, tf.int32),  # batches
        _make_tensor_spec(3, tf.uint8),  # dropout_noise
        _make_tensor_spec(0, tf.int32),  # completed_steps
        _make_tensor_spec(0, tf.int32),  # steps
        tf.TensorSpec([5]),  # hyperparameters
    ],
)
def _train_epoch(
    weights: list[tf.Tensor],
    velocity: list[tf.Tensor],
    data: list[tf.Tensor],
    batches: tf.Tensor,
    dropout_noise: tf.Tensor,
    completed_steps: tf.Tensor,
    steps: tf.Tensor,
    hyperparameters: tf.Tensor,
) -> tuple[list[tf.Tensor], list[tf.Tensor], tf.Tensor]:
    """Train on the first `steps` batches, and return the new weights, their velocity and the total of steps."""
    dropout, learning_rate, momentum, decay, l2 = tf.unstack(hyperparameters)
    dropout_cutoff = tf.floor(BYTE_VALUES * dropout)  # a unit is dropped if its random byte is below this

    def train_batch(step: tf.Tensor, weights: list[tf.Tensor], velocity: list[tf.Tensor]) -> tuple:
        rows = tf.gather(batches, step)
        X, labels, row_weight = (tf.gather(array, rows) for array in data)
        is_kept = tf.cast(tf.gather(dropout_noise, step), tf.float32) >= dropout_cutoff
        dropout_mask = tf.cast(is_kept, tf.float32) / (1 - dropout_cutoff / BYTE_VALUES)
        hidden_kernel, hidden_bias, output_kernel, output_bias = weights
        with tf.GradientTape() as tape:
            tape.watch(weights)
            hidden = tf.nn.relu(tf.nn.bias_add(X @ hidden_kernel, hidden_bias)) * dropout_mask
            log_p = tf.nn.log_softmax(tf.nn.bias_add(hidden @ output_kernel, output_bias))
            loss = -tf.reduce_mean(row_weight * tf.reduce_sum(labels * log_p, axis=1))
            loss += 2 * l2 * (tf.nn.l2_loss(hidden_kernel) + tf.nn.l2_loss(output_kernel))
        gradients = tape.gradient(loss, weights)
        rate = learning_rate / (1 + decay * tf.cast(completed_steps + step, tf.float32))
        velocity = [
            momentum * previous - rate * gradient
            for previous, gradient in zip(velocity, gradients, strict=True)
        ]
        weights = [previous + update for previous, update in zip(weights, velocity, strict=True)]
        return step + 1, weights, velocity

    _, weights, velocity = tf.while_loop(lambda step, *_: step < steps, train_batch, (0, weights, velocity))
    return weights, velocity, completed_steps + steps
