"""Time PDFs against the same pages as TIFF, and large images against decoding alone."""

from PIL import Image

from benchmarks.speed import inputs
from benchmarks.speed.timing import time_interleaved
from benchmarks.speed.workload import Case, Metrics, Workload

PAGE_COUNT = 4
PDF_TIFF_PAIRS = {
    "200 dpi, JPEG": (inputs.JPEG_PDF, inputs.JPEG_TIFF),
    "300 dpi, Group 4": (
        inputs.GROUP_4_PDF._replace(dpi=300),
        inputs.GROUP_4_TIFF._replace(dpi=300),
    ),
}
LARGE_IMAGE_FORMATS = {
    "12-megapixel photo, JPEG": inputs.PHOTO,
    "600 dpi page, color JPEG": inputs.JPEG._replace(dpi=600, mode="RGB"),
    "600 dpi page, gray JPEG": inputs.JPEG._replace(dpi=600),
    "600 dpi page, Group 4 TIFF": inputs.GROUP_4_TIFF._replace(dpi=600),
}


def measure_section(workload: Workload) -> Metrics:
    page_count, verify_case = workload.scale_count(PAGE_COUNT, 1), workload.verify_case

    def decode_image(case: Case) -> None:
        with Image.open(case.path) as image:
            image.load()

    def time_pdf_and_tiff(formats: tuple[inputs.FileFormat, ...]) -> Metrics:
        return time_interleaved(
            {"pdf": lambda pair: verify_case(pair[0]), "tiff": lambda pair: verify_case(pair[1])},
            [workload.create_cases(page_count, *formats) for _ in range(workload.scale_count(4))],
        )

    return {
        "pages": page_count,
        "twins": {name: time_pdf_and_tiff(formats) for name, formats in PDF_TIFF_PAIRS.items()},
        "large": {
            name: time_interleaved(
                {"verify": verify_case, "decode": decode_image},
                workload.create_pages(6, file_format),
            )
            for name, file_format in LARGE_IMAGE_FORMATS.items()
        },
    }
