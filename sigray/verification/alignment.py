"""Non-rigid alignment of signature thumbnails.

An exhaustive search over affine transforms initializes a smooth displacement field, which is then
refined from coarse to fine by regularized Gauss-Newton steps. The field is a sum of separable
basis functions, so its normal equations take only a few small matrix products.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sigray.imaging import InkMap, rescale


class _Level(NamedTuple):
    """The parameters of one pyramid level. `basis_shape` is the number of functions in y and x."""

    scale: float
    blur_sigma: float
    basis_shape: tuple[int, int]
    stiffness: float
    iteration_count: int


_LEVELS = (
    _Level(0.25, 0.6, (3, 4), 0.16, 5),
    _Level(0.5, 0.7, (4, 7), 0.1, 6),
    _Level(1, 0.8, (6, 11), 0.035, 5),
)
_STEP_SIZE = 1.3  # Steps fall short when strokes are misaligned by more than their width.

# Adding or removing a stroke changes a thumbnail's center and scale, and rotation shears it.
_SEARCH_TRANSFORMS = np.array(
    [
        [[x_scale, 0], [shear, y_scale]]
        for x_scale, y_scale, shear in product(
            (0.87, 0.93, 1, 1.08, 1.17), (0.7, 0.84, 1, 1.2), (-0.28, -0.14, 0, 0.14, 0.28)
        )
    ],
    np.float32,
)
_SEARCH_SCALE = 0.25
_SEARCH_RADIUS = 3  # the maximum translation, in pixels at `_SEARCH_SCALE`


class AffineMatch(NamedTuple):
    """A coarse alignment.

    Attributes:
        correlation: The correlation of the two thumbnails at low resolution.
        transform: Maps the original's coordinates to the questioned thumbnail's, [2, 3]. Both are
            in thumbnail pixels, from the center.
    """

    correlation: float
    transform: np.ndarray


class Alignment(NamedTuple):
    """A non-rigid alignment at one pyramid level.

    Attributes:
        original: The original at that level's resolution, [height, width].
        warped: The questioned thumbnail in the coordinates of `original`.
        displacement: The x and y offsets that precede the affine transform, [2, height, width].
    """

    original: InkMap
    warped: InkMap
    displacement: np.ndarray


def find_affine_matches(originals: Sequence[InkMap], questioned: InkMap) -> list[AffineMatch]:
    """Return the best combination of a search transform and a translation for each original."""
    image = _compute_search_image(questioned)
    stack = cv2.remap(image, *_build_search_maps(*image.shape), cv2.INTER_LINEAR)
    candidates = normalize_vectors(stack.reshape(len(_SEARCH_TRANSFORMS), -1))
    matches = []
    for original in originals:
        padded = np.pad(_compute_search_image(original), _SEARCH_RADIUS)
        windows = sliding_window_view(padded, image.shape)
        correlations = normalize_vectors(windows.reshape(-1, image.size)) @ candidates.T
        y, x, index = np.unravel_index(correlations.argmax(), (*windows.shape[:2], len(candidates)))
        linear = _SEARCH_TRANSFORMS[index]
        translation = linear @ (_SEARCH_RADIUS - np.array([x, y])) / _SEARCH_SCALE
        transform = np.column_stack([linear, translation]).astype(np.float32)
        matches.append(AffineMatch(float(correlations.max()), transform))
    return matches


def iter_alignments(
    original: InkMap, questioned: InkMap, transform: np.ndarray
) -> Iterator[Alignment]:
    """Refine `transform` of an `AffineMatch`, and yield the result at each increasing resolution.

    The last alignment has the thumbnails' own resolution.
    """
    coefficients = np.zeros((2, *_LEVELS[-1].basis_shape), np.float32)
    for level in _LEVELS:
        active = coefficients[:, : level.basis_shape[0], : level.basis_shape[1]]
        images = rescale(original, level.scale), rescale(questioned, level.scale)
        scaled_transform = transform * np.array([1, 1, level.scale], np.float32)
        fitted = _fit_coefficients(*images, scaled_transform, active * level.scale, level)
        active[:] = fitted / level.scale
        displacement = _compute_displacement(fitted, *images[0].shape)
        yield Alignment(
            images[0], _warp_image(images[1], displacement, scaled_transform), displacement
        )


def blur_image(image: np.ndarray, sigma: float) -> InkMap:
    """Apply a Gaussian blur with a standard deviation of `sigma` pixels."""
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma), np.float32)


def compute_derivative(image: np.ndarray, x_order: int, y_order: int) -> InkMap:
    """Return a partial derivative of order 0 to 2 along each axis, by central differences."""
    scale = 0.5 ** (x_order % 2 + y_order % 2)
    return np.asarray(cv2.Sobel(image, -1, x_order, y_order, ksize=1, scale=scale), np.float32)


def normalize_contrast(ink: InkMap, sigma: float) -> InkMap:
    """Blur `ink` by `sigma` and divide it by its local maximum, which removes the pen's tone."""
    blurred = blur_image(ink, sigma)
    local_maximum = blur_image(cv2.dilate(blurred, np.ones((5, 5), np.uint8)), 1.5)
    return blurred / (local_maximum + 0.2 * float(blurred.max()) + 1e-6)


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Normalize the last axis to zero mean and unit length."""
    centered = vectors - vectors.mean(-1, keepdims=True)
    return np.asarray(centered / np.sqrt(np.vecdot(centered, centered))[..., None].clip(1e-6))


def _fit_coefficients(
    original: InkMap,
    questioned: InkMap,
    transform: np.ndarray,
    coefficients: np.ndarray,
    level: _Level,
) -> np.ndarray:
    """Refine the field's coefficients, [2, *level.basis_shape], in pixels of this level.

    Only the gradient of `original` is used. The Hessian is therefore constant, and strokes that
    were added to `questioned` do not attract the field.
    """
    template, image = (normalize_contrast(ink, level.blur_sigma) for ink in (original, questioned))
    gradients = np.stack([compute_derivative(template, 1, 0), compute_derivative(template, 0, 1)])
    y_basis, x_basis = map(_build_basis, template.shape, level.basis_shape, strict=True)
    y_products, x_products = (
        (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1) for basis in (y_basis, x_basis)
    )
    blocks = y_products.T @ (gradients[:, None] * gradients) @ x_products
    blocks = blocks.reshape(2, 2, *np.repeat(level.basis_shape, 2)).transpose(0, 2, 4, 1, 3, 5)
    # The penalty grows with the cube of the frequency, so a bend is cheap and a ripple is not.
    _, y_index, x_index = np.indices(coefficients.shape, np.float32).reshape(3, -1)
    penalties = level.stiffness * (np.hypot(1.5 * y_index, x_index) ** 3 + 0.1)
    hessian = blocks.reshape(coefficients.size, -1) + np.diag(penalties)
    inverse_hessian = cv2.invert(hessian, flags=cv2.DECOMP_CHOLESKY)[1]
    for _ in range(level.iteration_count):
        displacement = _compute_displacement(coefficients, *template.shape)
        residual = template - _warp_image(image, displacement, transform)
        descent = (y_basis.T @ (gradients * residual) @ x_basis).ravel()
        step = inverse_hessian @ (descent - penalties * coefficients.ravel())
        coefficients = coefficients + _STEP_SIZE * step.reshape(coefficients.shape)
    return coefficients


def _compute_displacement(coefficients: np.ndarray, height: int, width: int) -> np.ndarray:
    y_basis, x_basis = map(_build_basis, (height, width), coefficients.shape[1:], strict=True)
    return np.asarray(y_basis @ coefficients @ x_basis.T)


def _warp_image(image: InkMap, displacement: np.ndarray, transform: np.ndarray) -> InkMap:
    maps = _apply_transform(transform, _build_centered_grid(*image.shape) + displacement)
    return np.asarray(cv2.remap(image, maps[0], maps[1], cv2.INTER_LINEAR), np.float32)


def _apply_transform(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Transform a centered grid of points, [2, height, width], into pixel coordinates."""
    center = (np.array(points.shape[:0:-1], np.float32) - 1) / 2
    offset = (transform[:, 2] + center)[:, None]
    return np.asarray(transform[:, :2] @ points.reshape(2, -1) + offset).reshape(points.shape)


def _compute_search_image(thumbnail: InkMap) -> InkMap:
    image = np.sqrt(rescale(thumbnail, _SEARCH_SCALE))
    return blur_image(image, 0.5) - 0.7 * blur_image(image, 2)


@cache
def _build_basis(length: int, function_count: int) -> np.ndarray:
    """Return a constant, a ramp and cosines of rising frequency, [length, function_count]."""
    positions = (np.arange(length) + 0.5) / length
    basis = np.cos(np.pi * np.outer(positions, np.arange(function_count)))
    basis[:, 1] = 2 * positions - 1
    return np.asarray(basis, np.float32)


@cache
def _build_centered_grid(height: int, width: int) -> np.ndarray:
    y, x = np.indices((height, width), np.float32)
    return np.stack([x - (width - 1) / 2, y - (height - 1) / 2])


@cache
def _build_search_maps(height: int, width: int) -> tuple[InkMap, InkMap]:
    """Return `remap` maps that stack the result of every search transform vertically."""
    transforms = np.pad(_SEARCH_TRANSFORMS, ((0, 0), (0, 0), (0, 1)))
    grid = _build_centered_grid(height, width)
    x_map, y_map = np.concatenate([_apply_transform(item, grid) for item in transforms], axis=1)
    return x_map, y_map
