"""A file is either decoded completely or rejected, because a lost part may hold the signature."""

import io
import zlib

import numpy as np
import pytest
from PIL import Image

from sigray.errors import UnreadableError
from sigray.io.document import open_document
from tests.io.pdfs import CORNER_SQUARE, build_certified_pdf, build_pdf, build_stream
from tests.io.test_images import encode_image, read_pixels

SIGNATURE_VALUE = "/V<</Type/Sig/ByteRange[0 1 2 3]/Contents<3082>>>"


@pytest.fixture
def scan(sample_image):
    return Image.fromarray(np.tile(sample_image, (4, 2)))


def zero_bytes(data, start_ratio, end_ratio):
    start, end = int(len(data) * start_ratio), int(len(data) * end_ratio)
    return data[:start] + bytes(end - start) + data[end:]


def encode_fax(image, compression):
    data = encode_image(
        image.point(lambda v: 255 * (v > 127), "1"), "TIFF", compression=compression
    )
    tags = Image.open(io.BytesIO(data)).tag_v2
    return data[tags[273][0] :][: tags[279][0]]


@pytest.mark.parametrize(
    ("mode", "compression", "tags"),
    [
        ("1", "group3", {}),
        ("1", "group3", {292: 5, 266: 2}),  # Two-dimensional, with fill bits and reversed bits.
        ("1", "group4", {}),
        ("1", "group4", {278: 50, 266: 2}),  # Several strips, with reversed bits.
        ("L", "jpeg", {}),
        ("RGB", "jpeg", {}),
        ("YCbCr", "jpeg", {}),
    ],
)
def test_tiff_with_zeroed_data_is_rejected(scan, mode, compression, tags):
    data = encode_image(scan.convert(mode), "TIFF", compression=compression, tiffinfo=tags)
    assert read_pixels(data).shape == (384, 320)
    with pytest.raises(UnreadableError, match="damaged"):
        read_pixels(zero_bytes(data, 0.4, 0.6))


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_truncated_jpeg_with_an_end_marker_is_rejected(scan, mode, progressive):
    data = encode_image(scan.convert(mode), "JPEG", progressive=progressive)
    assert np.abs(read_pixels(data).astype(int) - scan).mean() < 3
    with pytest.raises(UnreadableError, match="premature end"):
        read_pixels(data[: len(data) * 9 // 10] + b"\xff\xd9")


def test_jpeg_with_padding_is_decoded(scan):
    data = encode_image(scan, "JPEG")
    for padded in data[:-2] + bytes(500) + data[-2:], data + b"trailer":
        assert np.array_equal(read_pixels(padded), read_pixels(data))


PDF_IMAGE_ENCODERS = {
    "8": lambda image: image.tobytes(),
    "4": lambda image: np.asarray(image)[:, ::2].tobytes(),
    "8/Filter/FlateDecode": lambda image: zlib.compress(image.tobytes()),
    "8/Filter/DCTDecode": lambda image: encode_image(image, "JPEG"),
    "8/Filter/JPXDecode": lambda image: encode_image(image, "JPEG2000"),
    "1/Filter/CCITTFaxDecode/DecodeParms<</K -1/Columns 320/BlackIs1 true>>": (
        lambda image: encode_fax(image, "group4")
    ),
    "1/Filter/CCITTFaxDecode/DecodeParms<</K 0/Columns 320/BlackIs1 true/EndOfLine true>>": (
        lambda image: encode_fax(image, "group3")
    ),
}


def build_scan_pdf(encoding, data):
    entries = (
        f"/Subtype/Image/Width 320/Height 384/ColorSpace/DeviceGray/BitsPerComponent {encoding}"
    )
    return build_pdf(
        build_stream(data.decode("latin-1"), entries),
        content="144 0 0 72 0 0 cm /I Do",
        page_entries="/Resources<</XObject<</I 5 0 R>>>>",
    )


@pytest.mark.parametrize("encoding", PDF_IMAGE_ENCODERS)
def test_pdf_with_a_corrupt_image_is_rejected(scan, encoding):
    data = PDF_IMAGE_ENCODERS[encoding](scan)
    assert read_pixels(build_scan_pdf(encoding, data)).min() < 100
    corrupt_streams = [data[: len(data) * 2 // 3], b""]
    if "Filter" in encoding:
        corrupt_streams.append(bytes(len(data)))
    if "Filter" in encoding and "JPX" not in encoding:  # Zeros are valid JPEG 2000 data.
        corrupt_streams += [zero_bytes(data, 0.3, 0.6), zero_bytes(data, 0.6, 1)]
    for corrupt_data in corrupt_streams:
        with pytest.raises(UnreadableError, match="damaged"):
            read_pixels(build_scan_pdf(encoding, corrupt_data))


def test_pdf_images_with_optional_endings_omitted_are_rendered(scan):
    for encoding, encode in PDF_IMAGE_ENCODERS.items():
        if "Flate" in encoding or "K -1" in encoding:  # A checksum, or an end-of-block code.
            data = encode(scan)
            expected = read_pixels(build_scan_pdf(encoding, data))
            assert np.array_equal(read_pixels(build_scan_pdf(encoding, data[:-3])), expected)


def test_pdf_fax_image_with_byte_aligned_rows_is_rendered():
    encoding = "1/Filter/CCITTFaxDecode/DecodeParms<</K -1/Columns 320/EncodedByteAlign true>>"
    assert read_pixels(build_scan_pdf(encoding, b"\x80" * 384)).min() == 255


def test_dynamic_xfa_is_rejected_and_static_xfa_is_rendered(caplog):
    form = "/AcroForm<</Fields[]/XFA 5 0 R>>"
    assert read_pixels(build_pdf(build_stream("<xdp/>"), root_entries=form)).min() == 0
    with pytest.raises(UnreadableError, match="dynamic XFA"):
        open_document(build_pdf(build_stream("<xdp/>"), root_entries=f"/NeedsRendering true{form}"))
    assert not caplog.records


def test_widget_without_an_acroform_is_rendered():
    data = build_pdf(
        "<</Type/Annot/Subtype/Widget/FT/Sig/T(s)/F 4/Rect[0 0 18 18]/AP<</N 6 0 R>>>>",
        build_stream(CORNER_SQUARE, "/Subtype/Form/BBox[0 0 18 18]"),
        content="",
        page_entries="/Annots[5 0 R]",
    )
    assert np.array_equal(read_pixels(data), read_pixels(build_pdf()))


@pytest.mark.parametrize("value", [SIGNATURE_VALUE, ""])
def test_signed_field_is_found_in_a_cyclic_field_tree(value):
    data = build_pdf(
        "<</T(form)/FT/Sig/Kids[6 0 R 5 0 R null 7]>>",
        f"<</T(page)/Parent 5 0 R/Kids[<</T(s){value}>> 5 0 R]>>",
        root_entries="/AcroForm<</Fields[5 0 R]>>",
    )
    assert open_document(data).has_certificate == bool(value)


@pytest.mark.parametrize(
    "value",
    [
        "/V<</Type/DocTimeStamp/SubFilter/ETSI.RFC3161/Contents<3082>>>",
        "/V<</Type/Sig/Contents<000000>>>",
    ],
    ids=["timestamp", "placeholder"],
)
def test_field_without_a_signer_is_not_a_certificate(value):
    assert open_document(build_certified_pdf(SIGNATURE_VALUE)).has_certificate
    assert not open_document(build_certified_pdf(value)).has_certificate


def test_pdf_with_a_cut_end_marker_or_long_padding_is_rendered():
    data = build_pdf()
    for variant in data[:-2], data[:-7], data + bytes(2**17), data + b" " * (2**16 - 3):
        assert np.array_equal(read_pixels(variant), read_pixels(data))
    with pytest.raises(UnreadableError, match="end of the PDF is missing"):
        open_document(data + b"5 0 obj\n<<>>stream\n" + bytes(2**17))


@pytest.mark.parametrize("mode", ["LA", "RGBA"])
def test_white_ink_on_transparency_becomes_dark_ink(sample_image, mode):
    ink = Image.fromarray(np.dstack([np.full_like(sample_image, 255), 255 - sample_image]))
    assert np.array_equal(read_pixels(encode_image(ink.convert(mode), "PNG")), sample_image)


def test_faint_dark_ink_and_blank_images_stay_on_white(sample_image):
    black = np.zeros_like(sample_image)
    for alpha in (255 - sample_image) // 5, black:
        assert np.array_equal(read_pixels(np.dstack([black] * 3 + [alpha])), 255 - alpha)


@pytest.mark.parametrize("format_name", ["GIF", "PNG", "WEBP", "AVIF"])
def test_each_frame_is_a_page(sample_image, format_name):
    blank, signed = Image.new("L", (160, 96), 255), Image.fromarray(sample_image)
    data = encode_image(blank, format_name, save_all=True, append_images=[signed], quality=95)
    first, second = open_document(data).iter_pages()
    assert first.pixels.min() > 250
    assert np.abs(second.pixels.astype(int) - sample_image).mean() < 2


def test_avif_orientation_is_applied(sample_image):
    exif = Image.Exif()
    exif[274] = 6
    data = encode_image(Image.fromarray(np.rot90(sample_image)), "AVIF", exif=exif, quality=95)
    assert np.abs(read_pixels(data).astype(int) - sample_image).mean() < 2


@pytest.mark.parametrize("mode", ["1", "L", "RGB"])
def test_pnm_with_several_images_is_rejected(scan, mode):
    data = encode_image(scan.convert(mode), "PPM")
    assert read_pixels(data).shape == (384, 320)
    with pytest.raises(UnreadableError, match="several images"):
        open_document(data * 2)
