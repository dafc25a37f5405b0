"""Connected components, stored as lists of foreground pixels because ink is sparse."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sigray.imaging.images import InkMap


class ConnectedComponents:
    """The 8-connected components of a boolean mask, [height, width].

    Attributes:
        count: The number of labels, including label 0 for the background.
        label_image: The label of every pixel, [height, width].
        pixel_indices: The flat index of each foreground pixel, [foreground_count].
        pixel_labels: The label of each foreground pixel, [foreground_count].
    """

    def __init__(self, mask: NDArray[np.bool_]) -> None:
        self.count, self.label_image = cv2.connectedComponents(mask.view(np.uint8))
        self.pixel_indices = np.flatnonzero(mask)
        self.pixel_labels = self.gather_values(self.label_image)

    def gather_values(self, image: NDArray[Any]) -> NDArray[Any]:
        """Return the values of `image` at the foreground pixels, [foreground_count]."""
        return image.take(self.pixel_indices)

    def sum_by_component(self, values: NDArray[Any]) -> NDArray[Any]:
        """Sum `values`, [foreground_count], over each component, giving [count]."""
        return np.bincount(self.pixel_labels, values, self.count)

    def scatter_values(self, values: NDArray[Any]) -> InkMap:
        """Return an image with `values` at the foreground pixels and 0 elsewhere."""
        ink = np.zeros(self.label_image.shape, np.float32)
        ink.ravel()[self.pixel_indices] = values
        return ink
