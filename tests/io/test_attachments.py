"""`open_document` reads the documents in a container, or raises an error that names its format."""

import base64
import io
import zipfile

import pytest
from PIL import Image

from sigray.errors import EncryptedError, TooLargeError, UnreadableError
from sigray.io import limits
from sigray.io.document import open_document
from tests.io.pdfs import build_certified_pdf, build_encrypted_pdf, build_pdf, build_stream
from tests.io.test_images import encode_image

PKCS7_HEADER = bytes.fromhex("308006092a864886f70d010702a080")


def build_zip(member_name):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(member_name, build_pdf())
    return stream.getvalue()


def build_portfolio(*attachments):
    names = "".join(
        f"(a{index})<</Type/Filespec/F(a{index})/EF<</F {index + 5} 0 R>>>>"
        for index in range(len(attachments))
    )
    return build_pdf(
        *(build_stream(data.decode("latin-1")) for data in attachments),
        root_entries=f"/Collection<<>>/Names<</EmbeddedFiles<</Names[{names}]>>>>",
    )


@pytest.mark.parametrize(
    ("data", "format_name"),
    [
        (build_zip("a.pdf"), "ZIP"),
        (build_zip("[Content_Types].xml"), "docx"),
        (b"Subject: a\r\n b\r\nFrom: a@example.com\r\n\r\n" + build_pdf(), "eml"),
        (bytes.fromhex("d0cf11e0a1b11ae1") + build_pdf(), "msg"),
        (PKCS7_HEADER + build_pdf(), "p7m"),
        (base64.b64encode(PKCS7_HEADER + build_pdf()), "p7m"),
        (b"\0\0\0P0103T061000146", "X9.37"),
        (b"\0\0\0P" + "0103T061000146".encode("cp037"), "X9.37"),
        (bytes(257) + b"ustar" + bytes(250) + build_pdf(), "tar"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_container_error_names_the_format(data, format_name):
    with pytest.raises(UnreadableError, match=format_name):
        open_document(data)


def test_attached_documents_follow_the_cover_page():
    image = encode_image(Image.new("L", (30, 20), 255), "PNG")
    nested = build_portfolio(build_pdf(size="36 36"))
    document = open_document(build_portfolio(b"<invoice/>", image, b"", nested))
    widths = [(page.number, page.pixels.shape[1]) for page in document.iter_pages()]
    assert widths == [(1, 400), (2, 30), (3, 400), (4, 100)]
    assert [page.pixels.shape[1] for page in document.iter_pages([2, 4])] == [30, 100]
    assert not document.has_certificate
    assert open_document(build_portfolio(build_certified_pdf())).has_certificate


@pytest.mark.parametrize(
    ("attachment", "error_type", "cause"),
    [
        (build_zip("a.pdf"), UnreadableError, "a0 is a ZIP"),
        (build_pdf()[:200], UnreadableError, "a0 is truncated"),
        (build_encrypted_pdf(b"secret"), EncryptedError, "a0 is encrypted"),
    ],
    ids=["container", "truncated", "encrypted"],
)
def test_unreadable_attachment_fails_only_its_own_page(attachment, error_type, cause):
    document = open_document(build_portfolio(attachment))
    assert len(list(document.iter_pages([1]))) == 1
    with pytest.raises(error_type, match=cause):
        list(document.iter_pages())


def test_document_attached_to_a_comment_is_rejected():
    def read_pages(attachment):
        data = build_pdf(
            "<</Type/Annot/Subtype/FileAttachment/Rect[0 0 9 9]/FS<</F(a)/EF<</F 6 0 R>>>>>>",
            build_stream(attachment.decode("latin-1")),
            page_entries="/Annots[5 0 R]",
        )
        return list(open_document(data).iter_pages())

    assert len(read_pages(b"a note")) == 1
    with pytest.raises(UnreadableError, match="attached to a comment on page 1"):
        read_pages(build_pdf())


@pytest.mark.parametrize(
    ("limit_name", "value"),
    [
        ("MAX_ATTACHMENT_COUNT", 2),
        ("MAX_ATTACHMENT_DEPTH", 2),
        ("MAX_ATTACHMENT_BYTES", len(build_portfolio(build_pdf()) + build_pdf())),
        ("MAX_PAGE_COUNT", 3),
    ],
)
def test_attachment_limits_are_inclusive(monkeypatch, limit_name, value):
    data = build_portfolio(build_portfolio(build_pdf()))
    monkeypatch.setattr(limits, limit_name, value)
    assert open_document(data).page_count == 3
    monkeypatch.setattr(limits, limit_name, value - 1)
    with pytest.raises(TooLargeError, match="exceeds the limit"):
        open_document(data)
