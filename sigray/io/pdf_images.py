"""Finding the images embedded in a PDF page, and separating overlays from the parts of a scan."""

from collections.abc import Iterator
from ctypes import c_int
from typing import NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from sigray.imaging import Box
from sigray.io.pdf_annotations import iter_annotation_objects, iter_annotations

_STRIP_GAP_PIXELS = 2  # The maximum gap between two strips of the same image.
# The 1-bit text layers of a scan cover more than this fraction of a page; a few signatures less.
_MIN_TEXT_LAYER_RATIO = 0.1


class EmbeddedImage(NamedTuple):
    """An image object and its (left, bottom, right, top) bounds in PDF page coordinates."""

    image: pdfium.PdfImage
    bounds: tuple[float, float, float, float]


def iter_page_images(page_objects: list[pdfium.PdfObject]) -> Iterator[EmbeddedImage]:
    """Yield the images among a page's objects. They are valid until the page is closed."""
    for image in (item for item in page_objects if item.type == raw.FPDF_PAGEOBJ_IMAGE):
        bounds, form = image.get_bounds(), image.container
        while form is not None:
            bounds, form = form.get_matrix().on_rect(*bounds), form.container
        yield EmbeddedImage(image, bounds)


def iter_annotation_images(page: pdfium.PdfPage) -> Iterator[EmbeddedImage]:
    """Yield the images in stamps and form fields. Each is valid only until the next iteration."""
    for annotation in iter_annotations(page):
        raw.FPDFAnnot_GetRect(annotation, rect := raw.FS_RECTF())
        for child in iter_annotation_objects(page, annotation):
            if child.type == raw.FPDF_PAGEOBJ_IMAGE:
                yield EmbeddedImage(child, (rect.left, rect.bottom, rect.right, rect.top))


def find_overlay_images(
    page: pdfium.PdfPage, page_objects: list[pdfium.PdfObject], page_box: Box
) -> tuple[Box, ...]:
    """Return the pixel boxes of the embedded images that are not part of a scan of the page.

    Args:
        page: An open PDF page.
        page_objects: The objects in its content stream.
        page_box: The box of the whole rendered page, in pixels.
    """
    image_boxes = [
        (image, _map_to_pixels(page, bounds, page_box))
        for image, bounds in iter_page_images(page_objects)
    ]
    boxes = _merge_tiles([box for _, box in image_boxes])
    if len(boxes) > 1 and any(_is_scan(box, page_box) for box in boxes):
        # A mixed raster content (MRC) scan stores its text as 1-bit images over a background image.
        multibit_boxes = [
            box for image, box in image_boxes if image.get_metadata().bits_per_pixel != 1
        ]
        text_area = sum(box.area for _, box in image_boxes) - sum(
            box.area for box in multibit_boxes
        )
        multibit_boxes = _merge_tiles(multibit_boxes)
        has_background = any(_is_scan(box, page_box) for box in multibit_boxes)
        if has_background and text_area > _MIN_TEXT_LAYER_RATIO * page_box.area:
            boxes = multibit_boxes
    return (
        *(box for box in boxes if not _is_scan(box, page_box)),
        *(_map_to_pixels(page, bounds, page_box) for _, bounds in iter_annotation_images(page)),
    )


def _is_scan(box: Box, page_box: Box) -> bool:
    spans_page = box.width > 0.9 * page_box.width or box.height > 0.9 * page_box.height
    return spans_page or box.area > page_box.area / 2


def _map_to_pixels(page: pdfium.PdfPage, bounds: tuple[float, ...], page_box: Box) -> Box:
    corners = []
    for corner in bounds[:2], bounds[2:]:
        x, y = c_int(), c_int()
        raw.FPDF_PageToDevice(page, *page_box, 0, *corner, x, y)
        corners.append((x.value, y.value))
    (left, right), (top, bottom) = map(sorted, zip(*corners, strict=True))
    return Box(left, top, right - left, bottom - top).intersection(page_box)


def _merge_tiles(boxes: list[Box]) -> list[Box]:
    """Merge vertically adjacent boxes of equal x and width, then transpose and repeat for rows."""
    for _ in range(2):
        columns: list[Box] = []
        for box in sorted(boxes, key=lambda box: (box.x, box.width, box.y)):
            above = columns[-1] if columns else None
            is_aligned = above and (above.x, above.width) == (box.x, box.width)
            if above and is_aligned and box.y <= above.y + above.height + _STRIP_GAP_PIXELS:
                columns[-1] = above.union(box)
            else:
                columns.append(box)
        boxes = [Box(y, x, height, width) for x, y, width, height in columns]
    return boxes
