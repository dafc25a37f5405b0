"""The verification pipeline that every interface runs.

1. `pages` rotates each page upright and detects candidate signatures.
2. `matcher` encodes each candidate once and compares it with each claimed signer.
3. `selection` chooses among the alternative groupings and rotations.
4. `decision` converts the resulting `DocumentAnalysis` into a result for each claim.
5. `visualization` renders pictures for the results that need them.

Pages are decoded one at a time, and only the last is kept in memory.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sigray.detection import Detection
from sigray.imaging import Box, get_ink_bounding_box
from sigray.io.document import Document
from sigray.model import Model
from sigray.results import Result, Signature, Verdict
from sigray.verification.analysis import Claim, DocumentAnalysis
from sigray.verification.calibration import TargetErrorRates
from sigray.verification.decision import decide_claims
from sigray.verification.fingerprints import Fingerprint, SignatureLocation
from sigray.verification.matcher import Comparison, Matcher
from sigray.verification.pages import (
    PageDetections,
    PageView,
    detect_alternative_rotations,
    iter_page_detections,
)
from sigray.verification.preprocessing import compute_thumbnail
from sigray.verification.quality import MIN_SIGNATURE_LENGTH
from sigray.verification.selection import flatten_candidates, select_candidates, select_rotation
from sigray.verification.visualization import render_previews


class _SignatureAnalysis(NamedTuple):
    signature: Signature
    is_pasted: bool
    comparisons: list[list[Comparison]]
    """For each claim, the comparison with each of its profiles."""
    margins: list[float]
    """For each claim, the lowest rejection margin, or inf if the claim has no profiles."""
    fingerprint: Fingerprint | None
    crop_boxes: tuple[Box, Box]


class _PageAnalysis(NamedTuple):
    view: PageView
    height: int
    signatures: list[_SignatureAnalysis]

    @property
    def min_margin(self) -> float:
        """The lowest rejection margin of any signature for any claim."""
        return min((margin for item in self.signatures for margin in item.margins), default=np.inf)


@dataclass(frozen=True)
class Pipeline:
    """Analyzes documents and renders pictures. It has no store, so it is safe to send to workers.

    Attributes:
        matcher: The model and its calibration.
        rates: The default target error rates.
    """

    matcher: Matcher
    rates: TargetErrorRates

    @property
    def model(self) -> Model:
        """The matcher's model."""
        return self.matcher.model

    @property
    def model_id(self) -> str:
        """The value of `Result.model` at the default rates."""
        return self.compute_model_id(self.rates)

    def compute_model_id(self, rates: TargetErrorRates) -> str:
        """Return a 12-digit hash of the model's files, its detection threshold and `rates`."""
        manifest = self.model.manifest
        # Stored results cite the id, so this text must not change.
        text = f"Rates(false_accept={rates.false_accept!r}, false_reject={rates.false_reject!r})"
        thresholds = [manifest.least_confidence, *filter(None, [manifest.certain_confidence])]
        return self.model.compute_cache_key(*sorted(manifest.files), *thresholds, text)

    def analyze_document(
        self,
        document: Document,
        claims: Sequence[Claim],
        *,
        pages: Collection[int] | None = None,
        region: Box | None = None,
        with_fingerprints: bool = False,
    ) -> DocumentAnalysis:
        """Detect a document's signatures and compare them with the claimed signers.

        Args:
            document: The opened document.
            claims: The claims to compare with. With none, signatures are only detected.
            pages: The page numbers to search, from 1. The default is every page.
            region: The part of each upright page to search. The default is all of it.
            with_fingerprints: Whether to compute fingerprints, for a search across documents.

        Raises:
            SigrayError: A page cannot be decoded, or `pages` or `region` is outside the document.
        """
        return self._analyze_pages(document, claims, pages, region, with_fingerprints)[0]

    def verify_document(
        self,
        document: Document,
        claims: Sequence[Claim],
        *,
        pages: Collection[int] | None = None,
        region: Box | None = None,
        with_fingerprints: bool = False,
        picture_verdicts: Collection[Verdict] = (),
    ) -> tuple[DocumentAnalysis, list[Result]]:
        """Run `analyze_document`, `decide_claims` and `render_pictures`, in that order.

        This is faster than separate calls, because the last page is not decoded again.
        """
        analysis, last_page = self._analyze_pages(
            document, claims, pages, region, with_fingerprints
        )
        results = decide_claims(analysis, claims)
        results = self.render_pictures(
            document, analysis, claims, results, picture_verdicts, last_page
        )
        return analysis, results

    def render_pictures(
        self,
        document: Document,
        analysis: DocumentAnalysis,
        claims: Sequence[Claim],
        results: Sequence[Result],
        verdicts: Collection[Verdict],
        cached_page: PageDetections | None = None,
    ) -> list[Result]:
        """Return `results`, with pictures added to those whose verdict is in `verdicts`.

        Each page that is shown is decoded again, unless it is `cached_page`.
        """
        profiles = {profile.signer: profile for claim in claims for profile in claim.profiles}
        rendered_results = []
        for result in results:
            if result.verdict in verdicts:
                number = result.page or max(analysis.page_rotations)
                rotation = analysis.page_rotations[number]
                cached = cached_page and (cached_page.page.number, cached_page.view.quarter_turns)
                if not cached_page or cached != (number, rotation):
                    page = next(document.iter_pages([number])).rotate(rotation)
                    cached_page = PageDetections(page, PageView(rotation), [])
                profile = profiles.get(result.signer)
                pictures = render_previews(result, analysis, cached_page, profile, self.matcher)
                result = replace(result, pictures=pictures)
            rendered_results.append(result)
        return rendered_results

    def _analyze_pages(
        self,
        document: Document,
        claims: Sequence[Claim],
        page_numbers: Collection[int] | None,
        region: Box | None,
        with_fingerprints: bool,
    ) -> tuple[DocumentAnalysis, PageDetections]:
        """Return the analysis, and the detections of the last page at its estimated rotation."""
        pages: dict[int, _PageAnalysis] = {}
        for last_page in iter_page_detections(document, self.model, page_numbers, region):
            pages[last_page.page.number] = self._analyze_page(last_page, claims, with_fingerprints)
        # A signer who matches no signature may have signed a page whose orientation is wrong.
        signatures = [signature for page in pages.values() for signature in page.signatures]
        if any(
            claim.profiles and all(signature.margins[index] > 0 for signature in signatures)
            for index, claim in enumerate(claims)
        ):
            pages |= self._retry_rotations(document, pages, last_page, claims, with_fingerprints)
        return self._build_analysis(document, pages, claims), last_page

    def _retry_rotations(
        self,
        document: Document,
        pages: dict[int, _PageAnalysis],
        last_page: PageDetections,
        claims: Sequence[Claim],
        with_fingerprints: bool,
    ) -> dict[int, _PageAnalysis]:
        """Select the best rotation of each page with an uncertain orientation and no match."""
        numbers = {
            number
            for number, page in pages.items()
            if page.view.retry_rotations and page.min_margin > 0
        }
        decoded_pages = document.iter_pages(numbers - {last_page.page.number})
        retried_pages = {}
        for number in sorted(numbers):
            detections, view = last_page, pages[number].view
            if number != last_page.page.number:
                page = next(decoded_pages).rotate(view.quarter_turns)
                detections = PageDetections(page, view, [])
            rotations = [pages[number]] + [
                self._analyze_page(alternative, claims, with_fingerprints)
                for alternative in detect_alternative_rotations(detections, self.model)
            ]
            index = select_rotation(np.array([rotation.min_margin for rotation in rotations]))
            retried_pages[number] = rotations[int(index)]
        return retried_pages

    def _analyze_page(
        self, detections: PageDetections, claims: Sequence[Claim], with_fingerprints: bool
    ) -> _PageAnalysis:
        """Analyze every candidate on a page, and keep the best interpretation of each group."""
        candidates, layout = flatten_candidates([detections.groups])
        analyses = [
            self._analyze_signature(detections, candidate, claims, with_fingerprints)
            for candidate in candidates
        ]
        margins = np.array([min(analysis.margins, default=np.inf) for analysis in analyses])
        indices = np.flatnonzero(select_candidates(layout, margins)).tolist()
        indices.sort(key=lambda index: -candidates[index].confidence)
        signatures = [analyses[index] for index in indices]
        return _PageAnalysis(detections.view, len(detections.page.pixels), signatures)

    def _analyze_signature(
        self,
        detections: PageDetections,
        detection: Detection,
        claims: Sequence[Claim],
        with_fingerprint: bool,
    ) -> _SignatureAnalysis:
        profiles = {profile for claim in claims for profile in claim.profiles}
        encoded = self.matcher.encode_detection(detection) if profiles else None
        by_profile = {
            profile: self.matcher.score_profile(encoded, profile) for profile in profiles if encoded
        }
        comparisons = [[by_profile[profile] for profile in claim.profiles] for claim in claims]
        margins = [
            min((item.compute_rejection_margin(claim.rates) for item in items), default=np.inf)
            for claim, items in zip(claims, comparisons, strict=True)
        ]
        fingerprint = None
        # Smaller signatures have so little detail that they would match by chance.
        length = max(get_ink_bounding_box(detection.ink)[2:])
        # An uncertain mark that no claimed signer could have written is often a logo, which recurs.
        is_plausible = not detection.is_uncertain or min(margins, default=np.inf) <= 0
        if with_fingerprint and is_plausible and length >= MIN_SIGNATURE_LENGTH:
            thumbnail = encoded.thumbnail if encoded else compute_thumbnail(detection.level_ink)
            fingerprint = Fingerprint.from_thumbnail(thumbnail)
        signature = Signature(
            detections.page.number,
            detection.box,
            round(detection.confidence, 4),
            is_uncertain=detection.is_uncertain,
        )
        is_pasted = detections.page.is_pasted(detection.box)
        crop_boxes = detection.crop_region, detection.crop.box
        return _SignatureAnalysis(
            signature, is_pasted, comparisons, margins, fingerprint, crop_boxes
        )

    def _build_analysis(
        self, document: Document, pages: dict[int, _PageAnalysis], claims: Sequence[Claim]
    ) -> DocumentAnalysis:
        analyses = [signature for page in pages.values() for signature in page.signatures]
        by_location = {
            SignatureLocation(item.signature.page, item.signature.box): item for item in analyses
        }
        comparisons = [
            [
                replace(comparison, signature_index=index, is_pasted=analysis.is_pasted)
                for index, analysis in enumerate(analyses)
                for comparison in analysis.comparisons[claim_index]
            ]
            for claim_index in range(len(claims))
        ]
        return DocumentAnalysis(
            name=document.name,
            sha256=document.sha256,
            has_certificate=document.has_certificate,
            signatures=[analysis.signature for analysis in analyses],
            are_all_pasted=all(item.is_pasted or item.signature.is_uncertain for item in analyses),
            comparisons=comparisons,
            fingerprints={
                location: item.fingerprint
                for location, item in by_location.items()
                if item.fingerprint
            },
            page_rotations={number: page.view.quarter_turns for number, page in pages.items()},
            page_heights={number: page.height for number, page in pages.items()},
            crop_boxes={location: item.crop_boxes for location, item in by_location.items()},
            model_id=self.model_id,
            claim_model_ids=[self.compute_model_id(claim.rates) for claim in claims],
        )
