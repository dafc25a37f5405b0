"""The decision stage: from a `DocumentAnalysis` to results, without pixels or a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sigray.results import REASON_MESSAGES, Reason, Result, Verdict, format_location
from sigray.verification.analysis import Claim, CopySources, DocumentAnalysis
from sigray.verification.calibration import TargetErrorRates
from sigray.verification.fingerprints import SignatureLocation
from sigray.verification.matcher import Comparison
from sigray.verification.prominence import is_secondary
from sigray.verification.rules import (
    Decision,
    decide_verdicts,
    has_accepted_score,
    select_signatures,
)

_DOCUMENT_COPY_MESSAGE = (
    "The signature is identical to one on {}, stroke for stroke, which separate signatures never "
    "are. The two files do not appear to be scans of one document, so it may have been pasted "
    "into either."
)

_PROBABLE_FORGERY_MESSAGE = (
    "The signature is more like a forgery than like a genuine signature, but the target false "
    "reject rate does not allow rejecting it automatically. Have it examined."
)
MIN_PROBABLE_FORGERY_PROBABILITY = 0.8

type _SourcesByIndex = Mapping[int, str]
"""`CopySources`, keyed by the signature's index in the analysis."""


def decide_claims(
    analysis: DocumentAnalysis, claims: Sequence[Claim], copy_sources: CopySources | None = None
) -> list[Result]:
    """Return a result for each claim or, if there are no claims, one result for the document.

    Args:
        analysis: The output of `Pipeline.analyze_document`.
        claims: The claims that were passed to that call.
        copy_sources: The signatures that also appear on other documents.
    """
    sources = _index_copy_sources(analysis, claims, copy_sources or {})
    if not analysis.signatures:
        decision = Decision(Verdict.UNSIGNED, Reason.NO_SIGNATURE)
        if analysis.has_certificate:
            verdict = Verdict.REVIEW if claims else Verdict.SIGNED
            decision = Decision(verdict, Reason.ELECTRONIC_SIGNATURE)
        if not claims:
            return [_build_result(analysis, decision, None, sources)]
        decisions = [decision] * len(claims)
    elif not claims:
        return [_build_unclaimed_result(analysis, sources)]
    else:
        comparisons_by_claim = [
            [_mark_as_copy(comparison, sources, claim.rates) for comparison in comparisons]
            for claim, comparisons in zip(claims, analysis.comparisons, strict=True)
        ]
        decisions = decide_verdicts(comparisons_by_claim, [claim.rates for claim in claims])
    unmatched_indices = _find_unmatched_signatures(analysis, decisions)
    results = []
    for index, claim in enumerate(claims):
        decision = _require_principal_signature(
            analysis, index, claim, decisions[index], unmatched_indices
        )
        result = _build_claim_result(analysis, index, claim, decision, sources)
        results.append(_refine_message(result, unmatched_indices))
    return _report_other_copies(analysis, results, sources)


def _find_unmatched_signatures(
    analysis: DocumentAnalysis, decisions: Sequence[Decision]
) -> list[int]:
    """Return the indices of the certain signatures that resemble no claimed signer's."""
    matches = [item for items in analysis.comparisons for item in items if item.is_similar]
    matches += [
        item.comparison for item in decisions if item.comparison and item.verdict is Verdict.GENUINE
    ]
    matched_indices = {comparison.signature_index for comparison in matches}
    return [
        index
        for index, signature in enumerate(analysis.signatures)
        if index not in matched_indices and not signature.is_uncertain
    ]


def _require_principal_signature(
    analysis: DocumentAnalysis,
    claim_index: int,
    claim: Claim,
    decision: Decision,
    unmatched_indices: Sequence[int],
) -> Decision:
    """Replace `genuine` with `review` if every match is secondary to an unmatched signature.

    A crude forgery resembles nobody, so its score alone does not distinguish it from a cosigner's.
    """
    if decision.verdict is not Verdict.GENUINE:
        return decision
    comparisons = select_signatures(analysis.comparisons[claim_index], claim.rates)
    matches = [
        analysis.signatures[item.signature_index]
        for item in comparisons
        if has_accepted_score(item, claim.rates, len(comparisons))
    ]
    for comparison in comparisons:
        other = analysis.signatures[comparison.signature_index]
        if comparison.signature_index in unmatched_indices and all(
            is_secondary(match, other, analysis.page_heights) for match in matches
        ):
            return Decision(Verdict.REVIEW, Reason.UNMATCHED_SIGNATURE, comparison)
    return decision


def _refine_message(result: Result, unmatched_indices: Sequence[int]) -> Result:
    """Name the unmatched signatures of a `genuine` result, and warn of a probable forgery."""
    is_undecided = result.reason in (Reason.UNCERTAIN, Reason.UNCALIBRATED)
    if is_undecided and (result.forgery_probability or 0) >= MIN_PROBABLE_FORGERY_PROBABILITY:
        return replace(result, message=_PROBABLE_FORGERY_MESSAGE)
    if result.verdict is not Verdict.GENUINE or not unmatched_indices:
        return result
    first, other_count = result.signatures[unmatched_indices[0]], len(unmatched_indices) - 1
    note = f"Not matched to a claimed signer: {format_location(first.page, first.box)}"
    return replace(
        result, message=f"{result.message} {note}{f' and {other_count} more' * bool(other_count)}."
    )


def _index_copy_sources(
    analysis: DocumentAnalysis, claims: Sequence[Claim], copy_sources: CopySources
) -> _SourcesByIndex:
    """Key `copy_sources` by signature index, without the uncertain marks that match no claim."""
    claimed_indices = {
        comparison.signature_index
        for claim, comparisons in zip(claims, analysis.comparisons, strict=True)
        for comparison in select_signatures(comparisons, claim.rates)
    }
    return {
        index: source
        for index, signature in enumerate(analysis.signatures)
        if (index in claimed_indices or not signature.is_uncertain)
        and (source := copy_sources.get(SignatureLocation(signature.page, signature.box)))
    }


def _mark_as_copy(
    comparison: Comparison, sources: _SourcesByIndex, rates: TargetErrorRates
) -> Comparison:
    """Set `copy_of` if the signature is also on another document and is not rejected."""
    # A forgery that is used twice stays `suspect`, and a cosigner's copy is not this signer's.
    if comparison.copy_of or comparison.compute_rejection_margin(rates) > 0:
        return comparison
    return replace(comparison, copy_of=sources.get(comparison.signature_index))


def _build_unclaimed_result(analysis: DocumentAnalysis, sources: _SourcesByIndex) -> Result:
    """Report the most confident signature, preferring one that is a copy."""
    signatures = analysis.signatures
    certain_indices = [index for index, item in enumerate(signatures) if not item.is_uncertain]
    if certain_indices:
        reason = Reason.PASTED_IMAGE if analysis.are_all_pasted else Reason.NO_CLAIM
        decision = Decision(Verdict.SIGNED, Reason.COPY if sources else reason)
    elif analysis.has_certificate:
        decision = Decision(Verdict.SIGNED, Reason.ELECTRONIC_SIGNATURE)
        return _build_result(analysis, decision, None, sources)
    else:
        decision = Decision(Verdict.REVIEW, Reason.UNCERTAIN_MARK)
    indices = sources or certain_indices or range(len(signatures))
    signature_index = max(indices, key=lambda index: signatures[index].confidence)
    return _build_result(analysis, decision, signature_index, sources)


def _build_claim_result(
    analysis: DocumentAnalysis,
    claim_index: int,
    claim: Claim,
    decision: Decision,
    sources: _SourcesByIndex,
) -> Result:
    """Report the signer whose comparison decided or, if none did, the claim's first signer."""
    best = decision.comparison
    result = _build_result(analysis, decision, best.signature_index if best else None, sources)
    result = replace(result, model=analysis.claim_model_ids[claim_index], **vars(claim.rates))
    if not claim.profiles:
        return result
    profile = next(item for item in claim.profiles if not best or item.signer == best.signer)
    signatures = tuple(
        replace(analysis.signatures[comparison.signature_index], score=round(comparison.score, 4))
        for comparison in analysis.comparisons[claim_index]
        if comparison.signer == profile.signer
    )
    return replace(
        result,
        signer=profile.signer,
        forgery_probability=round(best.forgery_probability, 4) if best else None,
        signatures=signatures,
        reference_ids=profile.reference_ids,
    )


def _build_result(
    analysis: DocumentAnalysis,
    decision: Decision,
    signature_index: int | None,
    sources: _SourcesByIndex,
) -> Result:
    """Build the fields that do not depend on a signer. `signature_index` is the one to report."""
    verdict, reason, comparison = decision
    result = Result(
        document=analysis.name,
        signer=None,
        verdict=verdict,
        reason=reason.value,
        message=REASON_MESSAGES[reason],
        signatures=tuple(analysis.signatures),
        document_sha256=analysis.sha256,
        model=analysis.model_id,
    )
    if signature_index is None:
        return result
    signature, source = analysis.signatures[signature_index], sources.get(signature_index)
    result = replace(result, page=signature.page, box=signature.box)
    if comparison and comparison.copy_of not in (None, source):  # a copy of a reference
        return replace(result, copy_of=comparison.copy_of)
    if source and reason is Reason.COPY:
        return replace(result, copy_of=source, message=_DOCUMENT_COPY_MESSAGE.format(source))
    if source and verdict is Verdict.SUSPECT:
        message = f"{result.message} The same signature is on {source}."
        return replace(result, copy_of=source, message=message)
    return result


def _report_other_copies(
    analysis: DocumentAnalysis, results: list[Result], sources: _SourcesByIndex
) -> list[Result]:
    """Mention the first copied signature that no result reports, so that it is still reviewed."""
    reported = {(result.page, result.box) for result in results if result.copy_of}
    for index, source in sources.items():
        if ((signature := analysis.signatures[index]).page, signature.box) not in reported:
            note = f"A signature on page {signature.page} is also on {source}."
            return [
                result
                if result.copy_of
                else replace(result, copy_of=source, message=f"{result.message} {note}")
                for result in results
            ]
    return results
