"""Hiding a PDF page's live text in memory, so that the page can be rendered without it."""

import pypdfium2 as pdfium
from pypdfium2 import raw

from sigray.io.pdf_annotations import iter_annotation_objects, iter_annotations

_INVISIBLE_RENDER_MODES = raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP
_MAX_BORDER_SEGMENT_COUNT = 16  # Three rectangles; a handwritten stroke has more segments.


def hide_live_text(page: pdfium.PdfPage, page_objects: list[pdfium.PdfObject]) -> bool:
    """Hide the visible text in `page_objects` and the text annotations, and return if any exist."""
    text_objects = list(filter(_is_live_text, page_objects))
    for text_object in text_objects:
        raw.FPDFPageObj_SetIsActive(text_object, False)
    has_text = bool(text_objects)
    for annotation in iter_annotations(page):
        # PDFium renders an annotation from its own copy of the objects, so hide it as a whole.
        if _is_text_with_border(list(iter_annotation_objects(page, annotation))):
            raw.FPDFAnnot_SetFlags(annotation, raw.FPDF_ANNOT_FLAG_HIDDEN)
            has_text = True
    return has_text


def _is_live_text(page_object: pdfium.PdfObject) -> bool:
    if page_object.type != raw.FPDF_PAGEOBJ_TEXT:
        return False
    # A Type 3 font has no base name. Its glyphs are arbitrary drawings, such as scanned signatures.
    name_size = raw.FPDFFont_GetBaseFontName(raw.FPDFTextObj_GetFont(page_object), None, 0)
    render_mode = raw.FPDFTextObj_GetTextRenderMode(page_object)
    return name_size > 1 and render_mode not in _INVISIBLE_RENDER_MODES


def _is_text_with_border(objects: list[pdfium.PdfObject]) -> bool:
    paths = [item for item in objects if item.type == raw.FPDF_PAGEOBJ_PATH]
    others = [
        item for item in objects if item.type not in (raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_FORM)
    ]
    # A handwritten stroke can be a few Bézier curves, which a rectangular border never contains.
    segment_types = [
        raw.FPDFPathSegment_GetType(raw.FPDFPath_GetPathSegment(path, index))
        for path in paths
        for index in range(min(raw.FPDFPath_CountSegments(path), _MAX_BORDER_SEGMENT_COUNT + 1))
    ]
    return (
        bool(others)
        and all(map(_is_live_text, others))
        and len(segment_types) <= _MAX_BORDER_SEGMENT_COUNT
        and raw.FPDF_SEGMENT_BEZIERTO not in segment_types
    )
