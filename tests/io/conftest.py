import numpy as np
import pytest
from PIL import Image, ImageDraw

from sigray.imaging import GrayImage


@pytest.fixture
def sample_image() -> GrayImage:
    """An asymmetric drawing in black and gray on white, shaped [96, 160]."""
    image = Image.new("L", (160, 96), 255)
    draw = ImageDraw.Draw(image)
    draw.line([(10, 70), (40, 15), (60, 80), (90, 30), (150, 50)], fill=0, width=3)
    draw.line([(20, 88), (120, 84)], fill=100, width=2)
    return np.array(image)
