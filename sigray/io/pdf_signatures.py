"""Finding digital signatures in a PDF's form. PDFium misses fields that are nested under /Kids."""

import pikepdf

from sigray.io.input_file import InputFile, make_corrupt_file_error


def has_signed_field(file: InputFile) -> bool:
    """Return whether a signature field has contents that are not only a document timestamp."""
    try:
        with file.open() as stream, pikepdf.open(stream, inherit_page_attributes=False) as pdf:
            fields = _get_array(pdf.Root.get("/AcroForm"), "/Fields")
            visited_ids = set()
            while fields:
                field = fields.pop()
                if not isinstance(field, pikepdf.Dictionary) or field.objgen in visited_ids:
                    continue
                if field.is_indirect:
                    visited_ids.add(field.objgen)
                if _is_signature(field.get("/V")):
                    return True
                fields += _get_array(field, "/Kids")
    except pikepdf.PdfError as error:
        raise make_corrupt_file_error(file.name, "its form fields cannot be read") from error
    return False


def _get_array(parent: object, key: str) -> list[object]:
    value = parent.get(key) if isinstance(parent, pikepdf.Dictionary) else None
    return list(value) if isinstance(value, pikepdf.Array) else []


def _is_signature(value: object) -> bool:
    return (
        isinstance(value, pikepdf.Dictionary)
        and isinstance(contents := value.get("/Contents"), pikepdf.String)
        and any(bytes(contents))  # A field that is prepared for signing holds only zeros.
        and value.get("/Type") != "/DocTimeStamp"
        and value.get("/SubFilter") != "/ETSI.RFC3161"
    )
