"""Signatures and helpers shared by the tests that run from a file's bytes to its verdict."""

import io

from PIL import Image

from sigray.corpora.synthetic import SyntheticWriter

GENUINE_SIGNATURE = SyntheticWriter(1).sign(10)
IMPOSTOR_SIGNATURE = SyntheticWriter(4).sign(10)


def get_outcome(result):
    return result.verdict, result.reason


def encode_image(pixels, file_format, mode=None, **options):
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    (image.convert(mode) if mode else image).save(buffer, file_format, **options)
    return buffer.getvalue()
