"""Long and oversized files, read in a subprocess with limits on memory and CPU time."""

import io
import os
import struct
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from sigray.corpora.synthetic import SyntheticWriter
from sigray.io import limits
from tests.io.pdfs import (
    OVERSIZED_IMAGE_ENTRIES,
    build_image_object,
    build_pdf,
    build_stream,
    format_points,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

DETECT_SCRIPT = """
import re, resource, sys
import sigray

resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
verifier = sigray.Verifier()
for path in sys.argv[1:]:
    try:
        outcome = [signature.page for signature in verifier.detect(path)]
    except sigray.SigrayError as error:
        outcome = f"{error.reason}: {error}"
    status = dict(re.findall(r"(Vm\\w+):\\s*(\\d+)", open("/proc/self/status").read()))
    print(int(status["VmHWM"]) // 1024, outcome)
    resource.setrlimit(resource.RLIMIT_DATA, (int(status["VmData"]) * 1024 + 2**28, -1))
"""


def measure_detection(directory, *paths):
    """Return each file's outcome, and the peak memory in MiB above that of a one-page PDF."""
    (directory / "one.pdf").write_bytes(build_long_pdf(1))
    command = [sys.executable, "-c", DETECT_SCRIPT, directory / "one.pdf", *paths]
    lines = subprocess.check_output(command, text=True).splitlines()
    peaks, outcomes = zip(*(line.split(" ", 1) for line in lines), strict=True)
    return outcomes[1:], int(peaks[-1]) - int(peaks[0])


def build_long_pdf(page_count, side=160):
    """Return a PDF of blank pages, each with its own uncompressed image, and a signed last page."""
    signature, blank_page_objects = SyntheticWriter(1).sign(0), []
    resources = "/Resources<</XObject<</I {} 0 R>>>>"
    entries = f"/Subtype/Image/Width {side}/Height {side}/BitsPerComponent 8/ColorSpace/DeviceGray"
    for number in range(7, 2 * page_count + 5, 2):
        page = f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 3 3]/Contents 6 0 R{resources}>>"
        blank_page_objects += page.format(number + 1), build_stream("\xff" * side**2, entries)
    height, width = signature.shape
    return build_pdf(
        build_image_object(signature),
        build_stream("3 0 0 3 0 0 cm /I Do"),
        *blank_page_objects,
        size=format_points(width, height),
        content=f"{format_points(width, 0, 0, height, 0, 0)} cm /I Do",
        page_entries=resources.format(5),
        preceding_pages=range(7, 2 * page_count + 5, 2),
    )


def test_2000_page_pdf_uses_about_as_much_memory_as_one_page(tmp_path):
    size = (tmp_path / "long.pdf").write_bytes(build_long_pdf(2000))
    outcomes, growth_mib = measure_detection(tmp_path, tmp_path / "long.pdf")
    assert outcomes == ("[2000]",)
    assert growth_mib < 20 < size / 2**21


def build_image_with_patched_header(format_name, find_offset, field):
    """Return a small image file with `field` written into its header at `find_offset(data)`."""
    Image.fromarray(np.zeros((8, 8), np.uint8)).save(data := io.BytesIO(), format_name)
    start = find_offset(data.getvalue())
    data.getbuffer()[start : start + len(field)] = field
    return data.getvalue()


def test_oversized_files_are_rejected_before_decoding_and_name_the_limit(tmp_path):
    image_options = {"content": "/I Do", "page_entries": "/Resources<</XObject<</I 5 0 R>>>>"}
    sides = struct.pack(">HH", 12_000, 12_000)
    files = [
        (
            "120,000,000 pixels",
            build_image_with_patched_header(
                "JPEG", lambda data: data.index(b"\xff\xc0") + 5, sides
            ),
        ),
        (
            "120,000,000 pixels",
            build_image_with_patched_header(
                "BMP", lambda _: 18, struct.pack("<ii", 60_000, 60_000)
            ),
        ),
        (
            "120,000,000 pixels",
            build_pdf(build_stream("x", OVERSIZED_IMAGE_ENTRIES), **image_options),
        ),
        ("64,000,000 pixels", build_pdf(size="99999 99999")),
        ("10,000 pages", build_long_pdf(limits.MAX_PAGE_COUNT + 1, side=1)),
        ("limit of 4,294,967,296", b""),
    ]
    paths = [tmp_path / str(number) for number in range(len(files))]
    for path, (_, data) in zip(paths, files, strict=True):
        path.write_bytes(data)
    os.truncate(paths[-1], limits.MAX_FILE_BYTES + 1)
    outcomes, growth_mib = measure_detection(tmp_path, *paths)
    for outcome, (limit, _) in zip(outcomes, files, strict=True):
        assert outcome.startswith("too_large") and limit in outcome
    assert growth_mib < 50
