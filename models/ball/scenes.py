"""Synthetic training pictures: crops of letterboxed video frames, and the balls in them."""

import io
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

Floats = NDArray[np.float32]
Pixels = NDArray[np.uint8]

MAX_BALLS = 10
RADIUS = 20.0  # In frame pixels, whatever the size of the frame.
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Input pixels per frame pixel for the usual frame widths, 160 to 1920. The hard ones repeat.
USUAL_SCALES = (2.0, 2.0, 1.0, 0.5, 0.25, 0.25, 1 / 6, 1 / 6, 1 / 6)


@dataclass
class Canvas:
    """Only those frame pixels that bilinear scaling reads: two taps per input pixel and axis.

    That gives the aliasing of a real scaler without the cost of drawing a whole HD frame.
    """

    rgb: Floats  # Channel, row, column.
    xs: Floats  # The frame column of each canvas column.
    ys: Floats
    scale: float

    def window(self, x: float, y: float, half_w: float, half_h: float) -> "Canvas":
        """Return a view of the rectangle centred on the frame position (x, y)."""
        cols = slice(*np.searchsorted(np.maximum.accumulate(self.xs), (x - half_w, x + half_w)))
        rows = slice(*np.searchsorted(np.maximum.accumulate(self.ys), (y - half_h, y + half_h)))
        return Canvas(self.rgb[:, rows, cols], self.xs[cols], self.ys[rows], self.scale)


def random_colour(rng: Generator) -> Floats:
    """Return a colour, favouring the greys and primaries that test patterns are made of."""
    kind = rng.random()
    if kind < 0.2:
        rgb = np.full(3, rng.choice((0, 255)))
    elif kind < 0.35:
        rgb = np.full(3, rng.uniform(0, 255))
    elif kind < 0.55:
        rgb = rng.integers(0, 2, 3) * rng.choice((191, 255))
    else:
        rgb = rng.uniform(0, 255, 3)
    return np.asarray(rgb, np.float32).reshape(3, 1, 1)


def draw_texture(rng: Generator, canvas: Canvas) -> None:
    """Fill the canvas with snow, checkers, bars or a gradient."""
    xs, ys = canvas.xs[None, :], canvas.ys[:, None]
    if not canvas.rgb.size:
        return
    first, second = random_colour(rng), random_colour(rng)
    kind = rng.random()
    if kind < 0.3:
        if rng.random() < 0.7:
            first, second = np.zeros_like(first), np.full_like(first, 255)
        # Taps that read the same frame pixel must see the same value.
        cols, rows = (np.unique(taps, return_inverse=True)[1] for taps in (canvas.xs, canvas.ys))
        mix = rng.random((rows.max() + 1, cols.max() + 1), np.float32)[rows][:, cols]
    elif kind < 0.65:
        if rng.random() < 0.4:
            first, second = np.eye(3, dtype=np.float32)[:2, :, None, None] * np.float32(255)
        side = int(rng.choice([1, 2, 4, 8, 8, int(rng.integers(3, 48))]))
        mix = np.abs(xs // side % 2 - ys // side % 2)
    elif kind < 0.85:
        colours = np.concatenate([random_colour(rng) for _ in range(7)], axis=2)
        bars = (canvas.xs * canvas.scale // rng.uniform(6, 60)).astype(int) % 7
        canvas.rgb[:] = colours[:, :, bars]
        return
    else:
        mix = np.clip((ys - ys.min()) * canvas.scale / rng.uniform(60, 300), 0, 1)
    canvas.rgb[:] = first + (second - first) * mix


def draw_clutter(rng: Generator, canvas: Canvas, size: int) -> None:
    """Add things that are not balls: compositor tiles, rectangles, squares and lines."""
    for _ in range(rng.integers(1, 9)):
        x, y = rng.choice(canvas.xs), rng.choice(canvas.ys)
        half_w, half_h = np.exp(rng.uniform(np.log(1.5), np.log(size / 2), 2)) / canvas.scale
        kind = rng.random()
        if kind < 0.45:
            half_w = half_h = RADIUS * rng.uniform(0.6, 1.3) if kind < 0.25 else half_w
        elif kind < 0.55:
            half_w = rng.uniform(0.5, 2)
        part = canvas.window(x, y, half_w, half_h)
        if kind > 0.88:
            draw_texture(rng, part)
        else:
            part.rgb[:] = random_colour(rng) if rng.random() < 0.8 else 255


def draw_ball(canvas: Canvas, x: float, y: float, colour: Floats, subsampled: bool) -> None:
    """Draw a ball whose rim fades over two frame pixels, as videotestsrc's does."""

    def cover(xs: Floats, ys: Floats) -> Floats:
        distance = np.hypot(xs[None, :] + 0.5 - x, ys[:, None] + 0.5 - y)
        return np.asarray(np.clip((RADIUS - distance) / 2, 0, 1), np.float32)

    step = colour - canvas.rgb
    luma = np.tensordot(LUMA, step, 1) if subsampled else step
    canvas.rgb += luma * cover(canvas.xs, canvas.ys)
    if subsampled:
        canvas.rgb += (step - luma) * cover(canvas.xs // 2 * 2 + 0.5, canvas.ys // 2 * 2 + 0.5)


def stands_out(colour: Floats, behind: Floats) -> bool:
    """Tell whether a ball of this colour has fair contrast with nearly all that it covers."""
    step = (colour - behind[:, ::3, ::3]).reshape(3, -1)
    contrast = np.maximum(np.abs(LUMA @ step), 0.4 * np.abs(step).max(axis=0))
    return bool((contrast > 45).mean() > 0.9)


def draw_balls(rng: Generator, canvas: Canvas, extent: Floats, plain: bool) -> Floats:
    """Draw balls within the frame's extent and return their centres, in frame pixels."""
    centres = np.zeros((0, 2), np.float32)
    colour = np.full((3, 1, 1), 255, np.float32) if plain else random_colour(rng)
    subsampled = rng.random() < 0.5
    wanted = rng.integers(1, MAX_BALLS + 1) if rng.random() < 0.7 else 1
    for _ in range(2 * wanted):
        centre = rng.uniform(0, extent)
        if len(centres) and rng.random() < 0.35:
            angle = rng.uniform(0, 2 * np.pi)
            offset = RADIUS * rng.uniform(1.7, 2.6) * np.array([np.cos(angle), np.sin(angle)])
            centre = rng.choice(centres) + offset
        # Clipping makes balls that touch an edge common; a few are cut by it.
        margin = RADIUS * (rng.uniform(0.9, 1.2) if rng.random() < 0.85 else rng.uniform(0.4, 1))
        centre = np.clip(centre, margin, extent - margin)
        if (np.hypot(*(centres - centre).T) < 1.7 * RADIUS).any():
            continue
        x, y = float(centre[0]), float(centre[1])
        part = canvas.window(x, y, RADIUS + 2, RADIUS + 2)
        if not plain and (rng.random() < 0.4 or not stands_out(colour, part.rgb)):
            colour = random_colour(rng)
        if stands_out(colour, part.rgb):
            draw_ball(part, x, y, colour, subsampled)
            centres = np.vstack([centres, centre], dtype=np.float32)
        if len(centres) == wanted:
            break
    return centres


def degrade(rng: Generator, rgb: Floats, scale: float) -> Pixels:
    """Round to interleaved pixels, sometimes with noise or JPEG artefacts."""
    if rng.random() < 0.25:
        shape = (rng.choice((1, 3)), *rgb.shape[1:])
        rgb = rgb + rng.standard_normal(shape, np.float32) * rng.uniform(1, 14)
    pixels = np.stack(list(np.clip(rgb + 0.5, 0, 255).astype(np.uint8)), axis=-1)
    if rng.random() < 0.2:
        # Scaling a frame down hides most of its artefacts.
        quality, subsampling = (rng.integers(20, 90), 2) if scale > 0.7 else (80, 0)
        stream = io.BytesIO()
        Image.fromarray(pixels).save(stream, "JPEG", quality=int(quality), subsampling=subsampling)
        pixels = np.array(Image.open(stream))
    return pixels


def draw_scene(rng: Generator, size: int) -> tuple[Pixels, Floats]:
    """Return a square picture and MAX_BALLS rows of x, y, diameter (0 in unused rows)."""
    scale = float(np.exp(rng.uniform(np.log(0.15), np.log(2.2))))
    if rng.random() < 0.55:
        scale = float(rng.choice(USUAL_SCALES))
    source = (np.arange(size) + 0.5) / scale - 0.5
    taps = (np.floor(source)[:, None] + (0, 1)).ravel().astype(np.float32)
    weight = (source % 1).astype(np.float32)
    canvas = Canvas(np.zeros((3, 2 * size, 2 * size), np.float32), taps, taps, scale)

    plain = rng.random() < 0.25  # The default pattern: white on black.
    if not plain:
        if rng.random() < 0.25:
            draw_texture(rng, canvas)
        else:
            canvas.rgb[:] = random_colour(rng)
    if rng.random() < (0.25 if plain else 0.55):
        draw_clutter(rng, canvas, size)

    width, height = (size - rng.integers(0, size // 4) * (rng.random() < 0.3) for _ in range(2))
    balls = np.zeros((MAX_BALLS, 3), np.float32)
    if rng.random() < 0.85:
        centres = draw_balls(rng, canvas, np.array([width, height], np.float32) / scale, plain)
        balls[: len(centres), :2] = centres * scale
        balls[: len(centres), 2] = 2 * RADIUS * scale

    rgb = canvas.rgb[:, ::2] + (canvas.rgb[:, 1::2] - canvas.rgb[:, ::2]) * weight[:, None]
    rgb = rgb[..., ::2] + (rgb[..., 1::2] - rgb[..., ::2]) * weight
    pixels = degrade(rng, rgb, scale)
    pixels[height:] = 0
    pixels[:, width:] = 0
    return pixels, balls


def draw_scenes(rng: Generator, count: int, size: int) -> tuple[Pixels, Floats]:
    """Return a stack of pictures and a stack of their balls."""
    pictures = np.empty((count, size, size, 3), np.uint8)
    balls = np.empty((count, MAX_BALLS, 3), np.float32)
    for index in range(count):
        pictures[index], balls[index] = draw_scene(rng, size)
    return pictures, balls


def sample_batch(
    rng: Generator, scenes: tuple[Pixels, Floats], count: int
) -> tuple[Pixels, Floats]:
    """Pick scenes, then mirror, transpose and recolour them: far cheaper than drawing anew."""
    chosen = rng.integers(0, len(scenes[0]), count)
    pictures, balls = scenes[0][chosen], scenes[1][chosen]
    for axis in (0, 1):
        if rng.random() < 0.5:
            pictures = np.flip(pictures, 2 - axis)
            balls[..., axis] = pictures.shape[1] - balls[..., axis]
    if rng.random() < 0.5:
        pictures, balls = pictures.swapaxes(1, 2), balls[..., [1, 0, 2]]
    return np.stack([pictures[..., channel] for channel in rng.permutation(3)], axis=-1), balls
