"""Deciding from a PDF page's objects whether to render it in RGB, which is slower than gray."""

from ctypes import c_uint

import pypdfium2 as pdfium
from pypdfium2 import raw

# An image mask has no color space, and is painted in its fill color.
_GRAY_COLOR_SPACES = (
    raw.FPDF_COLORSPACE_UNKNOWN,
    raw.FPDF_COLORSPACE_DEVICEGRAY,
    raw.FPDF_COLORSPACE_CALGRAY,
)
_TILING_PATTERN_COLOR = (191, 191, 191)  # PDFium reports this color for a colored tiling pattern.


def may_have_color(page: pdfium.PdfPage, page_objects: list[pdfium.PdfObject]) -> bool:
    """Return whether `page` has an annotation, or an object that is not known to be gray."""
    return raw.FPDFPage_GetAnnotCount(page) > 0 or not all(map(_is_gray, page_objects))


def _is_gray(page_object: pdfium.PdfObject) -> bool:
    if page_object.type == raw.FPDF_PAGEOBJ_SHADING:
        return False
    if page_object.type == raw.FPDF_PAGEOBJ_IMAGE and not _is_gray_image(page_object):
        return False
    red, green, blue, alpha = c_uint(), c_uint(), c_uint(), c_uint()
    for get_color in raw.FPDFPageObj_GetFillColor, raw.FPDFPageObj_GetStrokeColor:
        get_color(page_object, red, green, blue, alpha)
        color = red.value, green.value, blue.value
        if min(color) != max(color) or color == _TILING_PATTERN_COLOR:
            return False
    return True


def _is_gray_image(image: pdfium.PdfImage) -> bool:
    filters = image.get_filters()
    # JBIG2 is always bilevel, and reading the metadata of JPEG 2000 would decode the image.
    if "JPXDecode" in filters or "JBIG2Decode" in filters:
        return "JBIG2Decode" in filters
    metadata = image.get_metadata()
    is_gray_profile = (
        metadata.colorspace == raw.FPDF_COLORSPACE_ICCBASED and metadata.bits_per_pixel <= 8
    )
    return is_gray_profile or metadata.colorspace in _GRAY_COLOR_SPACES
