"""Write `report.html`, in which a reviewer accepts or rejects results, most severe first."""

from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2
import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from sigray.errors import UnknownSignerError, append_remedy
from sigray.results import (
    MANUAL_REVIEW_VERDICTS,
    REASON_MESSAGES,
    Reason,
    Result,
    Verdict,
    compute_row_key,
)
from sigray.verification.references import Reference
from sigray.verification.visualization import render_crop

REPORT_FILE_NAME, IMAGE_DIRECTORY_NAME = "report.html", "report-files"
MAX_DISPLAYED_REFERENCES = 6
REMEDIES: dict[str, str] = {
    Reason.NO_SIGNATURE: "Only the last page is shown here, so check the other pages of the "
    "document before you decide.",
    UnknownSignerError.reason: "Check the name in the claims, or enroll the signer, and then run "
    "the batch again.",
}
"""What a reviewer can do about a result, by reason. The report appends it to the message."""


class ReportWriter:
    """Spools rows and images to disk. Memory holds only a sort key and a file offset per row."""

    def __init__(self, directory: Path) -> None:
        self.verdict_counts = dict.fromkeys(Verdict, 0)
        self._report_path = directory / REPORT_FILE_NAME
        self._image_directory = directory / IMAGE_DIRECTORY_NAME
        self._image_directory.mkdir(mode=0o700)  # Reference images are as sensitive as the store.
        self._spool_path = self._image_directory / "rows"
        self._spool_path.touch()
        self._sort_keys, self._offsets = array("d"), array("q")
        self._unused_reference_ids: set[str] = set()

    def add_references(self, references: Sequence[Reference]) -> None:
        """Write the images of `references`. Call this before adding results that refer to them."""
        for reference in references:
            self._get_image_path(reference.id).write_bytes(render_crop(reference.crop))
            self._unused_reference_ids.add(reference.id)

    def add_result(self, result: Result) -> None:
        """Add a row. Its images are written only if it needs manual review."""
        row_key, image_kinds, reference_ids = compute_row_key(result), [], []
        if (result.verdict in MANUAL_REVIEW_VERDICTS or result.copy_of) and result.pictures:
            for kind, jpeg in vars(result.pictures).items():
                if jpeg:
                    self._get_image_path(f"{row_key}-{kind}").write_bytes(jpeg)
                    image_kinds.append(kind)
            # The reference that the signature is a copy of, if any, is shown first.
            reference_ids = sorted(result.reference_ids, key=lambda id: id != result.copy_of)
            del reference_ids[MAX_DISPLAYED_REFERENCES:]
            self._unused_reference_ids.difference_update(reference_ids)
        row = {
            "key": row_key,
            "document": result.document,
            "signer": result.signer,
            "verdict": result.verdict,
            "reason": result.reason,
            "probability": result.forgery_probability,
            "page": result.page,
            "box": result.box,
            "copyOf": result.copy_of,
            "sha256": result.document_sha256,
            "imageKinds": image_kinds,
            "referenceIds": reference_ids,
            "referenceCount": len(result.reference_ids),
        }
        # To keep the report small, omit empty values and the default message of the reason.
        row = {name: value for name, value in row.items() if value not in (None, [])}
        if result.message != REASON_MESSAGES.get(result.reason):
            row["message"] = append_remedy(result.message, result.reason, REMEDIES)
        with self._spool_path.open("ab") as spool:
            self._offsets.append(spool.tell())
            spool.write(htmlsafe_json_dumps(row, separators=(",", ":")).encode() + b"\n")
        self._sort_keys.append(_compute_sort_key(result))
        self.verdict_counts[result.verdict] += 1

    def write_html(self, archive_name: str, model_id: str) -> None:
        """Write the report, and delete the reference images that no row displays.

        Args:
            archive_name: Shown in the title, and the namespace of decisions in browser storage.
            model_id: Shown in the footer, and exported with the decisions.
        """
        loader = jinja2.PackageLoader("sigray.batch", ".")
        template = jinja2.Environment(loader=loader, autoescape=True).get_template(REPORT_FILE_NAME)
        metadata = {
            "archive": archive_name,
            "model": model_id,
            "imageDirectory": IMAGE_DIRECTORY_NAME,
            "messages": {
                reason: append_remedy(message, reason, REMEDIES)
                for reason, message in REASON_MESSAGES.items()
            },
            "verdicts": list(Verdict),
            "manualReviewVerdicts": MANUAL_REVIEW_VERDICTS,
        }
        with self._report_path.open("w", encoding="utf-8") as file:
            file.writelines(template.generate(metadata=metadata, rows=self._iter_sorted_rows()))
        self._spool_path.unlink()
        for reference_id in self._unused_reference_ids:
            self._get_image_path(reference_id).unlink()

    def _get_image_path(self, name: str) -> Path:
        return self._image_directory / f"{name}.jpg"

    def _iter_sorted_rows(self) -> Iterator[str]:
        with self._spool_path.open("rb") as spool:
            for index in np.argsort(self._sort_keys, kind="stable"):
                spool.seek(self._offsets[index])
                yield spool.readline().decode()


def _compute_sort_key(result: Result) -> float:
    """Order by verdict severity, then copies, then descending forgery probability."""
    # A copy has a low forgery probability, so it gets a priority above every probability.
    priority = 2 if result.copy_of else result.forgery_probability or 0
    return 3 * list(Verdict).index(result.verdict) - priority
