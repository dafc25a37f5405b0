"""Simulated rescans and altered cheques."""

import cv2
import numpy as np

from sigray.corpora.synthetic import Font, PageCanvas, render_cheque, render_handwriting
from sigray.imaging import rescale


def simulate_rescan(page, rng, scale=1.0):
    """Apply rotation, translation, feeder stretch, a brightness change, noise and JPEG loss."""
    height, width = page.shape
    warp = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-1.5, 1.5), 1)
    warp[:, 2] += rng.uniform(25, 35, 2)
    warp[1] *= rng.uniform(0.995, 1.005)
    size, background = (width + 60, height + 60), int(np.median(page))
    warped = cv2.warpAffine(page, warp, size, flags=cv2.INTER_CUBIC, borderValue=background)
    scan = rescale(warped, scale)
    scan = (scan * rng.uniform(0.85, 1) + rng.normal(0, 3, scan.shape)).clip(0, 255)
    _, jpeg = cv2.imencode(".jpg", scan.astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 60])
    return cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)


def render_altered_cheque(signature, seed):
    """Return `render_cheque(signature, seed).pixels` with the amount's first digit changed."""

    def render_altered_text(text, *arguments):
        if "," in text:
            text = ("8" if text[0] == "9" else "9") + text[1:]
        return render_handwriting(text, *arguments)

    return render_cheque(signature, seed, render_altered_text).pixels


def simulate_other_scanner(page, rng, scale=1.0):
    """Apply `simulate_rescan` after uneven paper feed, a softer focus and another gamma."""
    y, x = np.indices(page.shape, np.float32)
    y += np.sin(y / rng.uniform(150, 300))
    fed = cv2.remap(page, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    tone_curve = (255 * np.linspace(0, 1, 256) ** rng.uniform(0.7, 1.4)).round().astype(np.uint8)
    blurred = cv2.GaussianBlur(fed, (0, 0), rng.uniform(0.5, 0.9))
    return simulate_rescan(tone_curve[blurred], rng, scale)


def render_pencil_text(text, darkness, rng):
    """Return grainy handwriting whose strokes are about `darkness` gray levels below white."""
    ink = 255.0 - render_handwriting(text, 52, 1)
    return (255 - ink / ink.max() * darkness * rng.uniform(0.7, 1.3, ink.shape)).astype(np.uint8)


def render_printed_text(text, font_size):
    canvas = PageCanvas(font_size * len(text), 2 * font_size)
    canvas.draw_text(text, 0, 0, Font(font_size))
    return canvas.pixels


def render_handwritten_three(is_changed_to_eight):
    """Return a 3 that is 3.5 mm high at 200 dpi, optionally with both bowls closed."""
    image, end_angle = np.full((50, 40), 255, np.uint8), 230 if is_changed_to_eight else 130
    for center_y in (18, 32):
        cv2.ellipse(image, (20, center_y), (7, 7), 0, -130, end_angle, 60, 2, cv2.LINE_AA)
    return image
