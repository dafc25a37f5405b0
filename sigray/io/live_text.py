"""Measuring how much of the ink in a box is a PDF's live text."""

import numpy as np

from sigray.imaging import Box, GrayImage, get_image_box

_MIN_INK_CONTRAST = 24  # In gray levels.
_MIN_RULE_LENGTH = 71  # In pixels: 9 mm at 200 dpi. Odd, so that the kernel has a center.


def compute_text_ratio(pixels: GrayImage, textless_pixels: GrayImage, box: Box) -> float:
    """Return the fraction of the ink in `box` that text objects drew, or 0.0 if there is no ink.

    Horizontal and vertical rules, such as a signature line or a table's borders, are not ink.

    Args:
        pixels: The [height, width] rendering of a page.
        textless_pixels: The same page rendered without its text.
        box: The region to measure, in pixels.
    """
    import cv2  # Slow to import.

    box = box.intersection(get_image_box(pixels))
    if not box.area:
        return 0.0
    window = np.s_[box.y : box.y + box.height, box.x : box.x + box.width]
    textless = textless_pixels[window].astype(np.int16)
    text_count = np.count_nonzero(np.abs(pixels[window] - textless) > _MIN_INK_CONTRAST)
    other_ink = (np.abs(textless - np.median(textless)) > _MIN_INK_CONTRAST).astype(np.uint8)
    horizontal_rules, vertical_rules = (
        cv2.morphologyEx(other_ink, cv2.MORPH_OPEN, np.ones(shape, np.uint8))
        for shape in ((1, _MIN_RULE_LENGTH), (_MIN_RULE_LENGTH, 1))
    )
    other_count = np.count_nonzero(other_ink > np.maximum(horizontal_rules, vertical_rules))
    return int(text_count) / max(int(text_count + other_count), 1)
