"""The state that each section starts from: a directory, enrolled signers and documents."""

import itertools
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.speed import inputs
from benchmarks.speed.inputs import JPEG, JPEG_TIFF, PNG, FileFormat
from sigray import Verifier
from sigray.corpora.synthetic import SyntheticWriter
from sigray.errors import MultipleWritersError, NoSignatureError

type Metrics = dict[str, Any]
"""JSON values, with the keys that `figures/*.json` and the page template use."""

SIGNER_COUNT = 10
LONG_DOCUMENT_PAGE_COUNT = 10


@dataclass(frozen=True)
class Case:
    """A document to verify, with its claimed signer and the files they were enrolled from."""

    signer: str
    path: Path
    reference_paths: list[Path]


class Workload:
    """Creates synthetic inputs under `directory`. `scale` multiplies the number of inputs."""

    def __init__(self, directory: Path, seed: int, scale: float) -> None:
        self.directory, self.seed, self.scale = directory, seed, scale
        self.verifier = Verifier()
        self.reference_paths: dict[str, list[Path]] = {}
        """The reference files of each signer, whose name is the seed of their SyntheticWriter."""
        self._writer_seeds, self._input_indices = itertools.count(seed), itertools.count()

    def scale_count(self, count: int, min_count: int = 2) -> int:
        return max(round(count * self.scale), min_count)

    def enroll_signers(self, signer_count: int) -> list[str]:
        """Enroll writers until there are `signer_count`, skipping any that enrollment rejects."""
        while len(self.reference_paths) < signer_count:
            seed = next(self._writer_seeds)
            paths = [
                inputs.save_pages(self.directory / f"references/{seed}/{index}", PNG, [signature])
                for index, signature in enumerate(inputs.render_references(seed))
            ]
            with suppress(NoSignatureError, MultipleWritersError):
                self.verifier.enroll(str(seed), paths)
                self.reference_paths[str(seed)] = paths
        return list(self.reference_paths)

    def create_crops(self, count: int) -> list[Case]:
        return [self.create_cases(0, PNG)[0] for _ in range(self.scale_count(count))]

    def create_pages(self, count: int, file_format: FileFormat = JPEG) -> list[Case]:
        return [self.create_cases(1, file_format)[0] for _ in range(self.scale_count(count))]

    def create_long_documents(self, count: int) -> list[Case]:
        page_count = self.scale_count(LONG_DOCUMENT_PAGE_COUNT)
        return [self.create_cases(page_count, JPEG_TIFF)[0] for _ in range(self.scale_count(count))]

    def create_cases(self, page_count: int, *file_formats: FileFormat) -> list[Case]:
        """Save one new document in each format. It is signed on its last page.

        If `page_count` is 0, the document is a cropped signature.
        """
        signers = self.enroll_signers(self.scale_count(SIGNER_COUNT, 1))
        index = next(self._input_indices)
        signer = signers[index % len(signers)]
        signature = inputs.render_questioned_signature(int(signer), index)
        images = [
            inputs.render_unsigned_page(self.seed, index + offset)
            for offset in range(1, page_count)
        ]
        images.append(
            inputs.render_signed_page(signature, self.seed, index) if page_count else signature
        )
        stem = self.directory / f"cases/{index}"
        paths = (inputs.save_pages(stem, file_format, images) for file_format in file_formats)
        return [Case(signer, path, self.reference_paths[signer]) for path in paths]

    def create_corpus(self, writer_count: int, samples_per_class: int) -> Path:
        """Save genuine signatures and forgeries of new writers, and return their directory."""
        directory = self.directory / f"corpus-{next(self._input_indices)}"
        for seed in itertools.islice(self._writer_seeds, writer_count):
            writer = SyntheticWriter(seed)
            for label, render_signature in (("genuine", writer.sign), ("forged", writer.forge)):
                for attempt in range(samples_per_class):
                    stem = directory / f"{seed}/{label}/{attempt}"
                    inputs.save_pages(stem, PNG, [render_signature(attempt)])
        return directory

    def verify_case(self, case: Case) -> object:
        return self.verifier.verify(case.signer, case.path)
