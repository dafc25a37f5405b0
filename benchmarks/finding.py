"""Measure detection on real cheques, and on synthetic forms by script, ink color and field type.

python benchmarks/finding.py CORPORA --role validation [--hanzi DIRECTORY]

A signature counts as found if it is the most confident detection. No corpus has Chinese signatures,
so `--hanzi` takes a copy of the package hanzi-writer-data and renders names from its stroke paths.
"""

import argparse
import json
from collections import Counter
from collections.abc import Callable
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from sigray import Box, Verifier
from sigray.corpora.samples import discover_samples, read_image
from sigray.corpora.synthetic import Font, PageCanvas, render_letter
from sigray.corpora.synthetic.strokes import interpolate_stroke, render_strokes
from sigray.imaging import (
    GrayImage,
    extract_ink,
    get_image_box,
    get_ink_bounding_box,
    normalize_background,
    rescale,
)

CORPORA_BY_SCRIPT = {
    "Latin": ("cedar", "dutch"),
    "Indic": ("bengali", "hindi"),
    "Persian": ("utsig",),
}
INK_COLORS = {
    "black": (20, 20, 20),
    "blue": (40, 70, 190),
    "red": (215, 45, 45),
    "faint": (185, 185, 185),
}
SURNAME_CHARACTERS = "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林"
GIVEN_NAME_CHARACTERS = "伟芳娜敏静丽强磊军洋勇艳杰娟涛明超秀霞平刚华"
PAGES_PER_CASE = 8


def measure_cheques(directory: Path, verifier: Verifier) -> Counter[str]:
    """Count correct results with the signature unchanged (at the lower right), erased and moved."""
    counts = Counter[str]()
    for image in map(read_image, sorted(directory.glob("*.jpg"))):
        height, width = image.shape
        box = detect_best_box(verifier, image)
        counts["cheques"] += 1
        if not box or box.x < 0.6 * width or box.y < 0.4 * height:
            continue
        counts["as signed"] += 1
        box = box.expand(12, 8).intersection(get_image_box(image))
        signature, erased_image = image[box.slices], image.copy()
        erased_image[box.slices] = cv2.medianBlur(signature, 41)
        counts["unsigned when erased"] += detect_best_box(verifier, erased_image) is None
        positions = {
            "emptiest region": find_emptiest_position(erased_image, box),
            # The lower middle of a cheque often has print on it.
            "lower middle": (round(0.42 * width), round(0.72 * height) - box.height),
        }
        for name, position in positions.items():
            canvas = PageCanvas(width, height)
            canvas.pixels[:] = erased_image
            canvas.draw_image(normalize_background(signature), *position)
            expected_box = get_image_box(signature).translate(*position)
            counts[f"moved to the {name}"] += is_found(verifier, canvas.pixels, expected_box, 0.3)
    return counts


def find_emptiest_position(image: GrayImage, box: Box) -> tuple[int, int]:
    """Return the x and y in the left two thirds of `image` where `box` covers the least ink."""
    height, width = image.shape
    ink_mask = (normalize_background(image) < 170)[: round(0.85 * height), : 2 * width // 3]
    window = np.ones((box.height, box.width), np.float32)
    x, y = cv2.minMaxLoc(cv2.matchTemplate(ink_mask.astype(np.float32), window, cv2.TM_CCORR))[2]
    return x, y


def is_found(verifier: Verifier, page: np.ndarray, expected_box: Box, min_iou: float) -> bool:
    box = detect_best_box(verifier, page)
    return box is not None and box.iou(expected_box) > min_iou


def detect_best_box(verifier: Verifier, page: np.ndarray) -> Box | None:
    return next((signature.box for signature in verifier.detect(page)), None)


def render_chinese_name(hanzi_directory: Path, rng: np.random.Generator) -> GrayImage:
    """Render a name of two or three characters, with consecutive strokes randomly joined."""
    paths: list[np.ndarray] = []
    join_probability = rng.uniform(0.1, 0.8)
    characters = [rng.choice([*SURNAME_CHARACTERS]), *rng.choice([*GIVEN_NAME_CHARACTERS], 2)]
    for index, character in enumerate(characters):
        transform = np.eye(2) * rng.uniform(0.8, 1.1) + rng.normal(0, 0.07, (2, 2))
        for stroke in json.loads((hanzi_directory / f"{character}.json").read_bytes())["medians"]:
            points = np.array(stroke) @ transform + (950 * index, 0) + rng.normal(0, 22, 2)
            if paths and rng.random() < join_probability:
                points = np.vstack([paths.pop(), points])
            paths.append(points)
        if index == 1 and rng.random() < 0.35:
            break
    strokes = [interpolate_stroke(path, 3) / 8 for path in paths]
    return render_strokes(strokes, 2.6, rng, margin=16, is_slow=False)


def render_signed_form(
    signature: GrayImage, color: tuple[int, ...], has_frame: bool, rng: np.random.Generator
) -> tuple[np.ndarray, Box]:
    """Return a 200 dpi RGB page signed in a frame or on a line, and the signature's box."""
    ink = extract_ink(signature)
    ink = ink[get_ink_bounding_box(ink).slices]
    ink = rescale(ink, min(rng.uniform(300, 480) / ink.shape[1], 170 / len(ink)))
    box = get_image_box(ink).translate(int(rng.integers(200, 1000)), int(rng.integers(1700, 1850)))
    baseline = Box(box.x - 40, box.y + round(0.9 * box.height), box.width + 120, 0)
    canvas = PageCanvas(1700, 2200)
    canvas.draw_image(render_letter([], int(rng.integers(1000))).pixels[:1550], 0, 0)
    canvas.draw_rectangle(box.expand(40, 8) if has_frame else baseline)
    canvas.draw_text("Signature", box.x - 40, box.y + box.height + 14, Font(26))
    page = np.dstack([canvas.simulate_scan(rng).pixels] * 3)
    page[box.slices] = page[box.slices] * (1 - ink[..., None] * (1 - np.array(color) / 255))
    return page, box


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--role", default="validation")
    parser.add_argument("--hanzi", type=Path)
    arguments = parser.parse_args()
    verifier, rng = Verifier(), np.random.default_rng(0)
    print(dict(measure_cheques(arguments.corpora / "cheques", verifier)))
    all_samples, _ = discover_samples([arguments.corpora])
    samples = [sample for sample in all_samples if sample.split == arguments.role]

    def make_sampler(corpora: tuple[str, ...]) -> Callable[[], GrayImage]:
        paths = [sample.path for sample in samples if sample.corpus in corpora]
        return lambda: read_image(paths[rng.integers(len(paths))])

    samplers = {script: make_sampler(corpora) for script, corpora in CORPORA_BY_SCRIPT.items()}
    if arguments.hanzi:
        samplers["Chinese"] = lambda: render_chinese_name(arguments.hanzi, rng)
    print(f"Signatures found out of {PAGES_PER_CASE}, on a line / in a frame")
    for script, sample_signature in samplers.items():
        counts = Counter[tuple[str, bool]]()
        for _, color, has_frame in product(range(PAGES_PER_CASE), INK_COLORS, (False, True)):
            page, box = render_signed_form(sample_signature(), INK_COLORS[color], has_frame, rng)
            counts[color, has_frame] += is_found(verifier, page, box, 0.5)
        cells = (f"{color} {counts[color, False]} / {counts[color, True]}" for color in INK_COLORS)
        print(script, *cells)


if __name__ == "__main__":
    main()
