"""Unsigned charts and photographs, alone or on a page."""

import cv2
import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from benchmarks.paperwork.assets import Assets
from benchmarks.paperwork.canvas import BLACK, BLUE, GREEN, RED, Canvas, Sample
from benchmarks.paperwork.pages import create_page, finish_scan
from sigray import Box


def embed_figure(figure: Canvas, assets: Assets) -> Sample:
    if assets.rng.random() < 0.4:
        return figure.encode_sample()
    top = assets.choose_integer(700, 1400)
    page = create_page(assets, "Annual Report", top - 80)
    page.pixels[top : top + figure.height, 250 : 250 + figure.width] = figure.pixels
    page.draw_text("Figure 1. Overview", 250, top + figure.height + 15, assets.choose_font("body"))
    return finish_scan(page)


def generate_chart(assets: Assets) -> Sample:
    """A line chart of random walks or damped oscillations, or a contour map."""
    width, height = assets.choose_integer(600, 1100), assets.choose_integer(380, 650)
    canvas, font, rng = Canvas(width, height, assets.rng), assets.choose_font("body"), assets.rng
    axes, kind = Box(70, 30, width - 110, height - 90), assets.choose_item(["walk", "wave", "map"])
    canvas.draw_box(axes)
    for tick in range(5):
        canvas.draw_text(str(2020 + tick), 55 + tick * axes.width // 5, height - 50, font, 20)
        canvas.draw_text(str(100 - 20 * tick), 25, 20 + tick * axes.height // 5, font, 20)
    x = np.linspace(0, 1, assets.choose_integer(40, 200))
    terrain = cv2.resize(rng.random((4, 6)), axes[2:], interpolation=cv2.INTER_CUBIC)
    for color in [canvas.pen_color, RED, GREEN, BLACK, BLUE][: assets.choose_integer(1, 5)]:
        if kind == "map":
            region = (terrain > rng.uniform(0.3, 0.7)).astype(np.uint8)
            curves = list(cv2.findContours(region, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0])
        else:
            wave = np.sin(x * rng.uniform(10, 45)) * np.exp(-x * rng.uniform(0, 3))
            y = rng.normal(size=len(x)).cumsum() if kind == "walk" else wave
            y = 0.1 + rng.uniform(0.3, 0.8) * (y - y.min()) / np.ptp(y)
            curves = [(np.column_stack([x, y]) * axes[2:]).astype(np.int32)]
        shifted = [curve + np.array(axes[:2], np.int32) for curve in curves]
        cv2.polylines(canvas.pixels, shifted, False, color, 2, cv2.LINE_AA)
    return embed_figure(canvas, assets)


def generate_photograph(assets: Assets) -> Sample:
    image = Image.fromarray(load_sample_image(assets.choose_item(["china.jpg", "flower.jpg"])))
    scale = assets.rng.uniform(0.45, 1)
    left, top = assets.rng.uniform(0, 1 - scale, 2) * image.size
    region = left, top, left + scale * image.width, top + scale * image.height
    width = assets.choose_integer(500, 1100)
    canvas = Canvas(width, width * 2 // 3, assets.rng)
    canvas.pixels[:] = image.resize((canvas.width, canvas.height), box=region)
    return embed_figure(canvas, assets)
