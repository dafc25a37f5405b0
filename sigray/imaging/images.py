"""The image types that pass between pipeline stages, with boxes and resizing."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

type GrayImage = NDArray[np.uint8]
"""A grayscale image, [height, width]: 0 is black and 255 is white."""

type Pixels = NDArray[np.uint8]
"""A gray image, [height, width], or an RGB image, [height, width, 3]."""

type InkMap = NDArray[np.float32]
"""Ink intensity, [height, width]: 0 is background and 1 is a full-strength stroke."""


class Box(NamedTuple):
    """A rectangle in pixels, with the origin at the image's top left corner."""

    x: int
    y: int
    width: int
    height: int

    @property
    def area(self) -> int:
        """The number of pixels in the box."""
        return self.width * self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        """The row and column slices that select this box from an image."""
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def translate(self, dx: int, dy: int) -> Box:
        """Return the box moved right by `dx` and down by `dy`."""
        return Box(self.x + dx, self.y + dy, self.width, self.height)

    def expand(self, dx: int, dy: int) -> Box:
        """Return the box with `dx` added to the left and right, and `dy` to the top and bottom."""
        return Box(self.x - dx, self.y - dy, self.width + 2 * dx, self.height + 2 * dy)

    def scale(self, x_factor: float, y_factor: float) -> Box:
        """Return the corresponding box in an image that is resized by these factors."""
        x, y, width, height = self
        return Box(*map(round, (x * x_factor, y * y_factor, width * x_factor, height * y_factor)))

    def intersection(self, other: Box) -> Box:
        """Return the overlap with `other`, which has area 0 if the boxes are disjoint."""
        x, y = max(self.x, other.x), max(self.y, other.y)
        right = min(self.x + self.width, other.x + other.width)
        bottom = min(self.y + self.height, other.y + other.height)
        return Box(x, y, max(right - x, 0), max(bottom - y, 0))

    def union(self, other: Box) -> Box:
        """Return the smallest box that contains both boxes."""
        x, y = min(self.x, other.x), min(self.y, other.y)
        right = max(self.x + self.width, other.x + other.width)
        bottom = max(self.y + self.height, other.y + other.height)
        return Box(x, y, right - x, bottom - y)

    def iou(self, other: Box) -> float:
        """Return the intersection over union of the two areas, from 0 to 1."""
        overlap_area = self.intersection(other).area
        return overlap_area / max(self.area + other.area - overlap_area, 1)


@dataclass(frozen=True, eq=False)
class Crop:
    """A region of a page around a signature, and the signature's box within that region."""

    pixels: Pixels
    box: Box


def get_image_box(image: GrayImage | InkMap) -> Box:
    """Return the box that covers the whole image."""
    return Box(0, 0, image.shape[1], image.shape[0])


def get_ink_bounding_box(ink: InkMap) -> Box:
    """Return the bounding box of the ink, which has area 0 if there is no ink."""
    return Box(*cv2.boundingRect((ink > 0.1).view(np.uint8)))


def resize[ImageT: (GrayImage, InkMap)](image: ImageT, width: int, height: int) -> ImageT:
    """Resize to [height, width], with area averaging so that thin strokes are preserved."""
    size = max(width, 1), max(height, 1)
    # OpenCV has a fast path for a factor of exactly 2.
    while image.shape[1] >= 3 * size[0] and image.shape[0] >= 3 * size[1]:
        image = cast(ImageT, cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    # INTER_AREA averages only if neither side grows, so upsampling is a separate step.
    reduced_size = min(size[0], image.shape[1]), min(size[1], image.shape[0])
    resized = cv2.resize(image, reduced_size, interpolation=cv2.INTER_AREA)
    if reduced_size != size:
        resized = cv2.resize(resized, size, interpolation=cv2.INTER_LINEAR)
    return cast(ImageT, resized)


def rescale[ImageT: (GrayImage, InkMap)](image: ImageT, scale: float) -> ImageT:
    """Resize both sides by the factor `scale`."""
    return resize(image, round(image.shape[1] * scale), round(image.shape[0] * scale))


def limit_pixel_count[ImageT: (GrayImage, InkMap)](image: ImageT, max_pixels: int) -> ImageT:
    """Downscale to about `max_pixels`, or return `image` itself if it is within that limit."""
    area = get_image_box(image).area
    return image if area <= max_pixels else rescale(image, (max_pixels / area) ** 0.5)


def convert_to_gray(pixels: Pixels) -> GrayImage:
    """Return the luminance of an RGB image, or a gray image itself."""
    if pixels.ndim == 2:
        return pixels
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)


def rotate_image[ImageT: (GrayImage, InkMap)](
    image: ImageT, degrees: float, shear: float = 0
) -> ImageT:
    """Shear, then rotate counterclockwise about the center, padding with 0 to fit the result."""
    if not (degrees or shear):
        return image
    linear = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2] @ [[1, shear], [0, 1]]
    size = np.array(image.shape[::-1])
    output_size = (np.abs(linear) @ size).astype(int) + 2
    matrix = np.column_stack([linear, (output_size - linear @ size) / 2])
    return cast(ImageT, cv2.warpAffine(image, matrix, output_size.tolist()))


def convert_to_ink_map(levels: GrayImage) -> InkMap:
    """Convert ink intensities from the range 0 to 255 to the range 0 to 1, without inverting."""
    return np.divide(levels, 255, dtype=np.float32)


def pad_to_multiple(ink: InkMap, multiple: int) -> InkMap:
    """Pad the bottom and right with zeros until both sides are divisible by `multiple`."""
    return np.pad(ink, [(0, -side % multiple) for side in ink.shape])
