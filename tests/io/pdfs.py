"""Builders of minimal PDF files, which give a test exact control of the objects in a file."""

import hashlib
import zlib
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

CORNER_SQUARE = "0 0 18 18 re f"  # Draws a quarter-inch square at the bottom left.
OVERSIZED_IMAGE_ENTRIES = (
    "/Subtype/Image/Width 30000/Height 30000/BitsPerComponent 8/ColorSpace/DeviceGray"
)


def build_stream(content: str, entries: str = "") -> str:
    return f"<<{entries}/Length {len(content)}>>stream\n{content}\nendstream"


def build_pdf(
    *extra_objects: str,
    size: str = "144 72",
    content: str = CORNER_SQUARE,
    page_entries: str = "",
    root_entries: str = "",
    trailer_entries: str = "",
    preceding_pages: Sequence[int] = (),
) -> bytes:
    """Return a PDF whose last page has the `size` in points and the content stream `content`.

    `extra_objects` are numbered from 5. `preceding_pages` are the object numbers of earlier pages.
    """
    kids = " ".join(f"{number} 0 R" for number in (*preceding_pages, 3))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{root_entries}>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(preceding_pages) + 1}>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {size}]/Contents 4 0 R{page_entries}>>",
        build_stream(content),
        *extra_objects,
    ]
    parts = ["%PDF-1.7\n"]
    parts += (f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    *offsets, xref_offset = accumulate(map(len, parts))
    parts += (
        f"xref\n0 {len(parts)}\n0000000000 65535 f \n",
        *(f"{offset:010} 00000 n \n" for offset in offsets),
        f"trailer<</Root 1 0 R/Size {len(objects) + 1}{trailer_entries}>>\n",
        f"startxref\n{xref_offset}\n%%EOF\n",
    )
    return "".join(parts).encode("latin-1")


def build_image_object(pixels) -> str:
    """Return a grayscale image for uint8 pixels, or for booleans a mask painted where False."""
    if pixels.dtype == bool:
        kind, data = "/ImageMask true/BitsPerComponent 1", np.packbits(pixels, axis=1)
    else:
        kind, data = "/ColorSpace/DeviceGray/BitsPerComponent 8", pixels
    size = f"/Width {pixels.shape[1]}/Height {len(pixels)}"
    content = zlib.compress(data.tobytes(), 1).decode("latin-1")
    return build_stream(content, f"/Subtype/Image{size}{kind}/Filter/FlateDecode")


def format_points(*pixel_lengths) -> str:
    """Convert lengths in pixels at 200 dpi to space-separated PDF points."""
    return " ".join(f"{length * 72 / 200:.2f}" for length in pixel_lengths)


def build_image_pdf(shape, *images, content: str = "", page_entries: str = "") -> bytes:
    """Return a page of `shape` pixels at 200 dpi with each (pixels, x, y) image drawn in order."""
    names = "".join(f"/I{index} {index + 5} 0 R" for index in range(len(images)))
    for index, (pixels, x, y) in enumerate(images):
        height, width = pixels.shape
        matrix = format_points(width, 0, 0, height, x, shape[0] - y - height)
        content += f" q {matrix} cm /I{index} Do Q"
    return build_pdf(
        *(build_image_object(pixels) for pixels, _, _ in images),
        size=format_points(*shape[::-1]),
        content=content,
        page_entries=f"/Resources<</XObject<<{names}>>>>{page_entries}",
    )


def build_certified_pdf(
    value: str = "/V<</Type/Sig/ByteRange[0 1 2 3]/Contents<3082>>>", **options
) -> bytes:
    """Return a PDF with an invisible signature field, which is unsigned if `value` is empty."""
    return build_pdf(
        f"<</Type/Annot/Subtype/Widget/FT/Sig/T(s)/Rect[0 0 0 0]{value}>>",
        page_entries="/Annots[5 0 R]",
        root_entries="/AcroForm<</Fields[5 0 R]/SigFlags 3>>",
        **options,
    )


def build_encrypted_pdf(password: bytes, content: str = "", size: str = "144 72") -> bytes:
    """Return a PDF that forbids printing and copying (standard security handler, revision 2)."""
    padding = bytes.fromhex("28BF4E5E4E758A4164004E56FFFA01082E2E00B6D0683E802F0CA9FE6453697A")
    owner_hash, permissions = bytes(32), (-64).to_bytes(4, "little", signed=True)
    key = hashlib.md5((password + padding)[:32] + owner_hash + permissions + b"id").digest()[:5]
    user_hash = encrypt_rc4(key, padding)
    content_key = hashlib.md5(key + bytes([4, 0, 0, 0, 0])).digest()[:10]
    return build_pdf(
        f"<</Filter/Standard/V 1/R 2/P -64/O<{owner_hash.hex()}>/U<{user_hash.hex()}>>>",
        size=size,
        content=encrypt_rc4(content_key, content.encode()).decode("latin-1"),
        trailer_entries="/Encrypt 5 0 R/ID[(id)(id)]",
    )


def encrypt_rc4(key: bytes, data: bytes) -> bytes:
    state, j = list(range(256)), 0
    for i in range(256):
        j = (j + state[i] + key[i % len(key)]) % 256
        state[i], state[j] = state[j], state[i]
    result, j = bytearray(), 0
    for count, byte in enumerate(data, 1):
        i = count % 256
        j = (j + state[i]) % 256
        state[i], state[j] = state[j], state[i]
        result.append(byte ^ state[(state[i] + state[j]) % 256])
    return bytes(result)
