"""Train the detector for the ball of `videotestsrc pattern=ball` and write model.onnx.

    pip install -r requirements.txt
    python make_model.py

This takes about ten minutes on one core and 3 GB of memory. The run is seeded, but another
processor or JAX version rounds differently and gives slightly different weights.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from network import STRIDES, JaxOps, Weights, detector, to_onnx
from scenes import draw_scenes, sample_batch

SEED = 1
STEPS = 26000
LEARNING_RATE = 4e-3
# Picture size, pictures drawn, batch size. Small pictures are cheap; the large ones keep the
# network from leaning on the zero padding, which is never far away in the small ones.
SMALL = (96, 30000, 16)
LARGE = (192, 7000, 5)
# The diameters, in input pixels, that each grid must report.
DIAMETERS = {8: (1.0, 26.0), 16: (26.0, 58.0), 32: (58.0, 200.0)}


def cross_entropy(logit: jax.Array, target: jax.Array) -> jax.Array:
    return jnp.logaddexp(0, logit) - logit * target


def grid_loss(raw: jax.Array, balls: jax.Array, stride: int) -> jax.Array:
    """Return the summed loss of one grid, each cell answering for the ball nearest to it."""
    count, rows, cols, _ = raw.shape
    raw = raw.reshape(count, rows * cols, -1)
    cells = np.indices((rows, cols))[::-1].reshape(2, -1).T
    offsets = balls[:, None, :, :2] / stride - (cells[:, None] + 0.5)
    distances = jnp.where(balls[:, None, :, 2] > 0, (offsets**2).sum(-1), 1e6)
    nearest = distances.argmin(-1)
    ball = jnp.take_along_axis(balls, nearest[..., None], axis=1)
    centre, diameter = ball[..., :2] / stride - cells, jnp.maximum(ball[..., 2], 0.1)
    reach = jnp.abs(centre - 0.5).max(-1)

    # Small balls can share a cell, so each one also gets the best of the cells left to it.
    owned = jnp.where(nearest[..., None] == jnp.arange(balls.shape[1]), distances, 1e6)
    best = ((owned == owned.min(1, keepdims=True)) & (owned < 1.5)).any(-1)
    low, high = DIAMETERS[stride]
    positive = (best | (reach < 0.6)) & (diameter > low / 1.05) & (diameter < high * 1.05)
    # Cells around the positives may fire or not. They learn the box too, so that suppression
    # removes them if they do.
    in_range = (diameter > low / 1.25) & (diameter < high * 1.25)
    near = positive | ((reach < 1.0) & in_range)
    box_weight = jnp.where(positive, 1, jnp.where(near, 0.3, 0.05 * ((reach < 1.3) & in_range)))

    shift = jnp.abs(raw[..., :2] - centre).sum(-1) * stride
    stretch = jnp.abs(raw[..., 2:4] - jnp.log(diameter / stride)[..., None]).sum(-1)
    box = shift / (1.5 + diameter / 30) + 2.5 * stretch
    # With one class, the class score is free to rate the box: the best one wins suppression.
    quality = jnp.clip(1 - shift / diameter - stretch / 2, 0, 1)
    rating = cross_entropy(raw[..., 5], jax.lax.stop_gradient(quality))
    objectness = cross_entropy(raw[..., 4], positive) * jnp.where(positive, 1.5, 1.5 * ~near)
    return (box_weight * (box + rating) + objectness).sum()


@jax.jit
@jax.value_and_grad
def batch_loss(weights: Weights, pictures: jax.Array, balls: jax.Array) -> jax.Array:
    grids = detector(JaxOps(weights), pictures / 255)
    losses = [grid_loss(raw, balls, stride) for raw, stride in zip(grids, STRIDES, strict=True)]
    return jnp.stack(losses).sum() / (20 + (balls[..., 2] > 0).sum())


class Moments(NamedTuple):
    """A layer's state in SOAP (Vyas et al., 2024): Adam in the eigenbases of the gradient's
    row and column covariances. It reaches sub-pixel boxes in far fewer steps than Adam."""

    mean: jax.Array
    square: jax.Array
    rows: jax.Array
    cols: jax.Array
    row_basis: jax.Array
    col_basis: jax.Array


def new_moments(matrix: jax.Array) -> Moments:
    rows, cols = (jnp.eye(size) for size in matrix.shape)
    return Moments(0 * matrix, 0 * matrix, 1e-9 * rows, 1e-9 * cols, rows, cols)


@jax.jit
def refresh_bases(moments: Moments) -> Moments:
    return moments._replace(
        row_basis=jnp.linalg.eigh(moments.rows)[1], col_basis=jnp.linalg.eigh(moments.cols)[1]
    )


@jax.jit
def descend(
    weights: Weights, state: dict[str, Moments], gradients: Weights, rate: float
) -> tuple[Weights, dict[str, Moments]]:
    """Take one optimiser step."""
    norm = jnp.sqrt(sum((gradient**2).sum() for gradient in gradients.values()))
    weights, state = dict(weights), dict(state)
    for name, old in state.items():
        gradient = gradients[name] / jnp.maximum(1, norm / 10)
        left, right = old.row_basis, old.col_basis
        new = state[name] = old._replace(
            mean=0.93 * old.mean + 0.07 * gradient,
            square=0.98 * old.square + 0.02 * (left.T @ gradient @ right) ** 2,
            rows=0.99 * old.rows + 0.01 * gradient @ gradient.T,
            cols=0.99 * old.cols + 0.01 * gradient.T @ gradient,
        )
        step = jnp.clip(left.T @ new.mean @ right / (jnp.sqrt(new.square) + 1e-8), -1, 1)
        weights[name] -= rate * (left @ step @ right.T + 0.01 * weights[name])
    return weights, state


def train(steps: int) -> Weights:
    rng = np.random.default_rng(SEED)
    sets = [(draw_scenes(rng, count, size), batch) for size, count, batch in (SMALL, LARGE)]
    weights: Weights = {}
    detector(JaxOps(weights, rng), jnp.zeros((1, 32, 32, 3)))
    state = {name: new_moments(matrix) for name, matrix in weights.items()}
    losses = []
    for step in range(1, steps + 1):
        scenes, batch = sets[step % 4 == 0]
        loss, gradients = batch_loss(weights, *sample_batch(rng, scenes, batch))
        rate = LEARNING_RATE * min(step / 200, 1 - step / steps)
        weights, state = descend(weights, state, gradients, rate)
        if step % 25 == 1:
            state = {name: refresh_bases(moments) for name, moments in state.items()}
        losses.append(float(loss))
        if step % 500 == 0:
            print(f"step {step}: loss {np.mean(losses[-500:]):.3f}", flush=True)
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the ball detector.")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("model.onnx"))
    args = parser.parse_args()
    args.output.write_bytes(to_onnx(train(args.steps)).SerializeToString())


if __name__ == "__main__":
    main()
