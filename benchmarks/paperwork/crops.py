"""Close-up images of one signature."""

import cv2
import numpy as np

from benchmarks.paperwork.assets import COMPANIES, Assets
from benchmarks.paperwork.canvas import BLUE, Canvas, Color, Sample
from benchmarks.paperwork.masks import Mask, fit_mask, render_word
from sigray import Box

RULE_COLORS = (140, 170, 215), (150, 150, 155), (105, 135, 190), (140, 190, 190)


def create_crop(mask: Mask, assets: Assets, color: Color | None = None, margin: int = 50) -> Canvas:
    mask = fit_mask(mask, assets.choose_integer(420, 600), assets.choose_integer(220, 300))
    canvas = Canvas(mask.shape[1] + 2 * margin, mask.shape[0] + 2 * margin, assets.rng)
    canvas.pen_color = color or canvas.pen_color
    canvas.draw_signature(mask, margin, margin)
    return canvas


def generate_plain(
    mask: Mask, assets: Assets, color: Color | None = None, degrees: float = 0
) -> Sample:
    canvas = create_crop(mask, assets, color)
    canvas.rotate_image(degrees)
    return canvas.encode_sample()


def generate_ruled(mask: Mask | None, assets: Assets, squared: bool = False) -> Sample:
    """Ruled or squared paper, tilted by 1 to 5 degrees. It is blank if `mask` is None."""
    if mask is None:
        canvas = Canvas(*assets.choose_item([(800, 450), (1100, 700), (1165, 1654)]), assets.rng)
    else:
        canvas = create_crop(mask, assets, margin=100)
    spacing = assets.choose_integer(40, 62) if squared else assets.choose_integer(60, 95)
    lines, offset = np.zeros((canvas.height, canvas.width), np.float32), spacing // 2
    for shift in range(assets.choose_integer(2, 4)):
        lines[offset + shift :: spacing] = 1
        if squared:
            lines[:, offset + shift :: spacing] = 1
    canvas.draw_mask(lines, 0, 0, assets.choose_item(RULE_COLORS))
    canvas.rotate_image(assets.rng.uniform(1, 5), expand=False)
    return canvas.encode_sample()


def generate_framed(mask: Mask, assets: Assets, degrees: float) -> Sample:
    canvas = create_crop(mask, assets, margin=80)
    inset = assets.choose_integer(35, 60)
    frame = Box(inset, inset, canvas.width - 2 * inset, canvas.height - 2 * inset)
    canvas.draw_box(frame, thickness=assets.choose_integer(2, 4))
    canvas.rotate_image(degrees)
    return canvas.encode_sample()


def render_seal(assets: Assets) -> Mask:
    """A round company seal with circular text, a star and uneven inking."""
    seal, font = np.zeros((400, 400), np.float32), assets.choose_font("bold")
    for radius, thickness in (192, 8), (122, 3):
        cv2.circle(seal, (200, 200), radius, (1,), thickness)
    angles = np.arange(5) * 0.8 * np.pi
    star = 200 + 70 * np.column_stack([np.sin(angles), -np.cos(angles)])
    cv2.fillPoly(seal, [star.astype(np.int32)], (1,))
    text, start = f"{assets.choose_item(COMPANIES)} LIMITED * ".upper(), assets.rng.uniform(0, 360)
    for index, character in enumerate(text):
        glyph = render_word(character, font, 54)
        pivot = glyph.shape[1] / 2, 188
        matrix = cv2.getRotationMatrix2D(pivot, start - 360 * index / len(text), 1)
        matrix[:, 2] += np.subtract(200, pivot)
        np.maximum(seal, cv2.warpAffine(glyph, matrix, (400, 400)), out=seal)
    inking = cv2.resize(assets.rng.uniform(0.55, 1, (9, 9)), (400, 400))
    return np.asarray(seal * inking, np.float32)


def generate_sealed(mask: Mask, assets: Assets) -> Sample:
    canvas, diameter = create_crop(mask, assets, BLUE, 120), assets.choose_integer(230, 330)
    x = (canvas.width - diameter) * assets.rng.uniform(0.25, 0.75)
    y = max(0, canvas.height - diameter) * assets.rng.uniform(0.3, 0.7)
    canvas.draw_mask(fit_mask(render_seal(assets), diameter, diameter), x, y, (215, 35, 45))
    return canvas.encode_sample()


def generate_edge_line(mask: Mask, assets: Assets) -> Sample:
    """A large crop with a dark line along one edge."""
    mask = fit_mask(mask, assets.choose_integer(900, 1300), 600)
    canvas = Canvas(mask.shape[1] + 140, mask.shape[0] + 140, assets.rng)
    canvas.draw_signature(mask, 70, 70)
    inset = assets.choose_item([0, 0, 5])
    view = np.rot90(canvas.pixels, assets.choose_integer(0, 4))
    view[inset : inset + assets.choose_integer(3, 12)] = assets.choose_integer(15, 90)
    return canvas.encode_sample()


def generate_thumbnail(mask: Mask, assets: Assets) -> Sample:
    return create_crop(mask, assets, margin=20).encode_sample(max_side=100)
