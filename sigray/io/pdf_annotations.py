"""Access to the annotations of a PDF page, for which pypdfium2 has no helper classes."""

from collections.abc import Iterator
from ctypes import POINTER, c_ushort, cast

import pypdfium2 as pdfium
from pypdfium2 import raw


def iter_annotations(page: pdfium.PdfPage) -> Iterator[raw.FPDF_ANNOTATION]:
    """Yield the page's annotations. Each is valid only until the next iteration."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            yield annotation
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def iter_annotation_objects(
    page: pdfium.PdfPage, annotation: raw.FPDF_ANNOTATION
) -> Iterator[pdfium.PdfObject]:
    """Yield the objects in the appearance stream of `annotation`, including nested ones."""
    for index in range(raw.FPDFAnnot_GetObjectCount(annotation)):
        root = pdfium.PdfObject(raw.FPDFAnnot_GetObject(annotation, index), page=page)
        yield from page.get_objects(form=root) if root.type == raw.FPDF_PAGEOBJ_FORM else [root]


def convert_widgets_to_stamps(page: pdfium.PdfPage) -> None:
    """Change the widgets' subtype in memory. PDFium draws no widget in a PDF with no AcroForm."""
    subtype = cast("Stamp\0".encode("utf-16-le"), POINTER(c_ushort))  # type: ignore[arg-type]
    for annotation in iter_annotations(page):
        if raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_WIDGET:
            raw.FPDFAnnot_SetStringValue(annotation, b"Subtype", subtype)
