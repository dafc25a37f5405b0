import hashlib
import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from sigray.errors import TooLargeError, UnreadableError, UsageError
from sigray.io import limits
from sigray.io.document import open_document
from tests.io.pdfs import build_pdf


class ShortReadStream:
    """A non-seekable stream that returns at most 100 bytes per read, as a socket might."""

    def __init__(self, content):
        self._buffer = io.BytesIO(content)

    def read(self, size=-1):
        return self._buffer.read(min(size, 100))


@pytest.fixture
def png_path(tmp_path, sample_image):
    Image.fromarray(sample_image).save(path := tmp_path / "scan.png")
    return path


def test_open_file_is_read_once_and_left_open(png_path, sample_image):
    with png_path.open("rb") as stream:
        document = open_document(stream)
        assert not stream.closed
    assert (document.name, document.sha256) == (str(png_path), open_document(png_path).sha256)
    for _ in range(2):
        assert np.array_equal(next(document.iter_pages()).pixels, sample_image)


@pytest.mark.parametrize("stream_class", [io.BytesIO, ShortReadStream])
def test_unnamed_stream_is_read_completely(stream_class):
    document = open_document(stream_class(content := build_pdf()))
    assert (document.name, document.sha256) == ("<file>", hashlib.sha256(content).hexdigest())
    assert next(document.iter_pages()).pixels.shape == (200, 400)


def test_zip_member_stream_is_read(png_path):
    with zipfile.ZipFile(io.BytesIO(), "w") as archive:
        archive.write(png_path, "member.png")
        with archive.open("member.png") as stream:
            document = open_document(stream)
    assert (document.name, document.sha256) == ("member.png", open_document(png_path).sha256)


def test_stream_is_read_from_its_current_position(png_path):
    stream = io.BytesIO(b"prefix" + png_path.read_bytes())
    stream.seek(len(b"prefix"))
    assert open_document(stream).sha256 == open_document(png_path).sha256
    with pytest.raises(UsageError, match=r"seek\(0\)"):
        open_document(stream)


def test_text_closed_and_write_only_streams_are_rejected(png_path):
    with png_path.open() as stream, pytest.raises(UsageError, match="binary mode"):
        open_document(stream)
    with png_path.open("ab") as stream, pytest.raises(UnreadableError, match="cannot be read"):
        open_document(stream)
    (stream := io.BytesIO()).close()
    with pytest.raises(UnreadableError, match="closed file"):
        open_document(stream)


def test_reading_stops_at_the_file_size_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 250)
    with pytest.raises(TooLargeError, match="has 300 bytes, over the limit of 250"):
        open_document(ShortReadStream(bytes(10_000)))
