import io
import os
import struct
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile

from sigray.errors import MissingFileError, SigrayError, TooLargeError, UnreadableError, UsageError
from sigray.imaging import GrayImage
from sigray.io import limits
from sigray.io.document import DocumentSource, open_document

pytestmark = pytest.mark.filterwarnings("error")

FILE_KINDS = [
    *("PNG", "JPEG", "WEBP", "BMP", "JPEG2000", "GIF", "HEIF", "AVIF", "PPM", "PDF"),
    *("TIFF raw", "TIFF group3", "TIFF group4", "TIFF tiff_lzw", "TIFF jpeg"),
]


@cache
def build_sample_file(kind: str) -> bytes:
    """Return a small file, with three pages where the format has pages."""
    format_name, _, compression = kind.partition(" ")
    image = Image.fromarray(np.random.default_rng(0).random((24, 32)) > 0.2)
    image = image if compression.startswith("group") else image.convert("L")
    stream = io.BytesIO()
    if format_name in ("TIFF", "PDF"):
        image.save(
            stream, format_name, save_all=True, append_images=[image] * 2, compression=compression
        )
    elif format_name == "HEIF":
        pillow_heif.from_pillow(image).save(stream)
    else:
        image.save(stream, format_name)
    return stream.getvalue()


def read_pixels(source: DocumentSource) -> list[GrayImage]:
    return [page.pixels for page in open_document(source).iter_pages()]


def test_open_document_rejects_non_documents(tmp_path: Path) -> None:
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty.png").touch()
    (tmp_path / "art.png").write_text("%!PS-Adobe-3.0 EPSF-3.0")
    causes = {
        "": "directory",
        "pipe": "a pipe",
        "empty.png": "is empty",
        "art.png": "Save it as PDF",
    }
    for name, cause in causes.items():
        with pytest.raises(UnreadableError, match=cause):
            open_document(tmp_path / name)
    for name in ("gone.png", "art.png/inner", "nul\0.png"):
        with pytest.raises(MissingFileError):
            open_document(tmp_path / name)
    with pytest.raises(UsageError, match="not int"):
        open_document(7)  # type: ignore[arg-type]


@pytest.mark.parametrize("kind", FILE_KINDS)
def test_truncated_file_raises_or_decodes_completely(
    kind: str, capfd: pytest.CaptureFixture[str]
) -> None:
    data = build_sample_file(kind)
    expected = read_pixels(data)
    for length in range(1, len(data), 7):
        with suppress(UnreadableError):
            assert np.array_equal(read_pixels(data[:length]), expected), length
    assert capfd.readouterr().err == ""


def test_truncation_is_rejected_when_pillow_allows_it(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    data = build_sample_file("JPEG")[:-200]
    for source in (data, Image.open(io.BytesIO(data))):
        with pytest.raises(UnreadableError, match="truncated"):
            read_pixels(source)
    assert ImageFile.LOAD_TRUNCATED_IMAGES


def test_corrupt_fax_data_is_rejected_without_stderr_output(
    capfd: pytest.CaptureFixture[str],
) -> None:
    data = bytearray(build_sample_file("TIFF group4"))
    data[60:64] = b"\x02\x02\x02\x02"
    with pytest.raises(UnreadableError, match="fax data"):
        read_pixels(bytes(data))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("size", [(11_000, 11_000), (60_000, 60_000), (1, 70_000)])
def test_oversized_image_is_rejected_from_its_header(size: tuple[int, int]) -> None:
    data = bytearray(build_sample_file("PNG"))
    data[16:24] = struct.pack(">II", *size)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(TooLargeError, match="120,000,000 pixels"):
        open_document(bytes(data))


@pytest.mark.parametrize("kind", ["PDF", "TIFF raw"])
def test_page_count_limit_is_inclusive(kind: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(limits, "MAX_PAGE_COUNT", 3)
    assert open_document(build_sample_file(kind)).page_count == 3
    monkeypatch.setattr(limits, "MAX_PAGE_COUNT", 2)
    with pytest.raises(TooLargeError, match="limit of 2 pages"):
        open_document(build_sample_file(kind))


def test_oversized_file_is_rejected(tmp_path: Path) -> None:
    (tmp_path / "sparse.pdf").touch()
    os.truncate(tmp_path / "sparse.pdf", limits.MAX_FILE_BYTES + 1)
    with pytest.raises(TooLargeError, match="limit of 4,294,967,296"):
        open_document(tmp_path / "sparse.pdf")


def test_a3_page_at_600_dpi_is_within_the_limits() -> None:
    Image.new("1", (7016, 9921), 1).save(stream := io.BytesIO(), "TIFF", compression="group4")
    assert [pixels.shape for pixels in read_pixels(stream.getvalue())] == [(9921, 7016)]


def test_pixel_count_limit_is_inclusive(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(limits, "MAX_PIXEL_COUNT", 24 * 32)
    assert read_pixels(build_sample_file("PNG"))[0].shape == (24, 32)
    monkeypatch.setattr(limits, "MAX_PIXEL_COUNT", 24 * 32 - 1)
    with pytest.raises(TooLargeError, match="32 × 24 pixels, over the limit of 767"):
        read_pixels(build_sample_file("PNG"))


@seed(0)
@settings(max_examples=300, deadline=None, database=None)
@given(
    kind=st.sampled_from(FILE_KINDS),
    edits=st.lists(st.tuples(st.integers(0, 4000), st.binary(max_size=4)), min_size=1, max_size=6),
)
def test_corrupt_bytes_raise_only_sigray_errors(kind: str, edits: list[tuple[int, bytes]]) -> None:
    data = bytearray(build_sample_file(kind))
    for position, patch in edits:
        start = position % len(data)
        data[start : start + max(len(patch), 1)] = patch
    with pytest.MonkeyPatch.context() as monkeypatch, suppress(SigrayError):
        monkeypatch.setattr(limits, "MAX_PIXEL_COUNT", 10**6)  # Keeps a corrupt size field cheap.
        assert all(page.ndim == 2 and page.size for page in read_pixels(bytes(data)))
