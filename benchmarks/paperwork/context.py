"""The state that the rows of one run share."""

from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.paperwork.assets import Assets
from benchmarks.paperwork.canvas import Sample
from benchmarks.paperwork.corpora import Corpora, Writer
from benchmarks.paperwork.report import Failure
from sigray import Box, Result, SigrayError, Verifier


@dataclass
class Context:
    corpora: Corpora
    font_directory: Path
    size: int
    verifier: Verifier
    failures: list[Failure] = field(default_factory=list)
    enrollment_errors: dict[str, str | None] = field(default_factory=dict)

    @property
    def file_limit(self) -> int:
        """The maximum sample count of a row that reads its images from a corpus."""
        return 8 * self.size

    def create_assets(self, key: str) -> Assets:
        return Assets(self.corpora, self.font_directory, key)

    def enroll_signer(self, signer: str, files: list[bytes]) -> str | None:
        """Enroll `signer` unless already attempted. Return the error's reason, or None."""
        if signer not in self.enrollment_errors:
            try:
                self.verifier.enroll(signer, files)
                self.enrollment_errors[signer] = None
            except SigrayError as error:
                self.enrollment_errors[signer] = error.reason
        return self.enrollment_errors[signer]

    def enroll_writer(self, writer: Writer) -> str | None:
        return self.enroll_signer(writer.name, [path.read_bytes() for path in writer.references])

    def record_failure(self, label: str, sample: Sample, result: Result | None = None) -> None:
        boxes: list[tuple[Box, float]] = []
        if result:
            label += f" {result.verdict}/{result.reason}"
            boxes = [(signature.box, signature.confidence) for signature in result.signatures]
        self.failures.append(Failure(label, sample, boxes))
