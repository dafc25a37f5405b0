"""Limits on input documents. Each exceeds realistic input, and is checked before decoding."""

from sigray.errors import TooLargeError

MAX_FILE_BYTES = 4 * 2**30
MAX_PAGE_COUNT = 10_000
MAX_PIXEL_COUNT = 120_000_000  # Per page. A3 at 600 dpi is 70 million; phone photos reach 108.
MAX_SIDE_LENGTH = 65_535

# A PDF can declare any page size, so a large page is rendered at a lower resolution. It is
# rejected only if that resolution would be below MIN_RENDERED_DPI.
MAX_RENDERED_PIXEL_COUNT = 64_000_000  # A0 at 200 dpi.
MIN_RENDERED_DPI = 36

# These limits apply to a PDF's attachments, including nested ones, which are held in memory.
MAX_ATTACHMENT_COUNT = 1000
MAX_ATTACHMENT_BYTES = 2**30
MAX_ATTACHMENT_DEPTH = 3

DECODE_TIMEOUT_SECONDS = 120
"""The decoder subprocess's default timeout for opening a document or decoding one page."""

MAX_DECODER_BYTES = 6 * 2**30
"""The decoder subprocess's memory limit, on Linux."""


def check_file_size(name: str, byte_count: int) -> None:
    """Raise TooLargeError for the document `name` if `byte_count` exceeds MAX_FILE_BYTES."""
    if byte_count > MAX_FILE_BYTES:
        raise TooLargeError(
            f"{name} has {byte_count:,} bytes, over the limit of {MAX_FILE_BYTES:,}. "
            "Split it into parts."
        )


def check_page_count(name: str, page_count: int) -> None:
    """Raise TooLargeError for the document `name` if `page_count` exceeds MAX_PAGE_COUNT."""
    if page_count > MAX_PAGE_COUNT:
        raise TooLargeError(f"{name} exceeds the limit of {MAX_PAGE_COUNT:,} pages. Split it up.")


def check_image_size(name: str, width: int, height: int) -> None:
    """Raise TooLargeError if an image exceeds MAX_PIXEL_COUNT or MAX_SIDE_LENGTH."""
    if width * height > MAX_PIXEL_COUNT or max(width, height) > MAX_SIDE_LENGTH:
        raise make_image_size_error(name, f"{width:,} × {height:,} pixels")


def make_image_size_error(name: str, size_description: str) -> TooLargeError:
    """Return the error for an oversized image in the document `name`."""
    return TooLargeError(
        f"{name} contains an image of {size_description}, over the limit of {MAX_PIXEL_COUNT:,} "
        f"pixels per page and {MAX_SIDE_LENGTH:,} per side. Scan it at 300 dpi or less."
    )
