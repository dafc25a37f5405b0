"""The rules that convert a document's comparisons into a verdict for each claim."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sigray.results import Reason, Verdict
from sigray.verification.calibration import TargetErrorRates, classify_scores
from sigray.verification.matcher import Comparison


class Decision(NamedTuple):
    """A verdict, its reason and the comparison that determined it, if any."""

    verdict: Verdict
    reason: Reason
    comparison: Comparison | None = None


def decide_verdicts(
    comparisons_by_claim: Sequence[Sequence[Comparison]], rates_by_claim: Sequence[TargetErrorRates]
) -> list[Decision]:
    """Return a decision for each claim about a document that has at least one detection.

    Args:
        comparisons_by_claim: For each claim, every detection's comparison with each of its signers.
        rates_by_claim: The target error rates of each claim.
    """
    claims = list(zip(comparisons_by_claim, rates_by_claim, strict=True))
    signatures_by_claim = [select_signatures(*claim) for claim in claims]
    decisions = _decide_from_signatures(signatures_by_claim, rates_by_claim)
    return [_apply_uncertain_marks(decisions[index], *claim) for index, claim in enumerate(claims)]


def select_signatures(
    comparisons: Sequence[Comparison], rates: TargetErrorRates
) -> list[Comparison]:
    """Return one claim's comparisons, without the uncertain marks that do not match the signer."""
    return [
        item
        for item in comparisons
        if not item.is_uncertain
        or item.copy_of
        or has_accepted_score(item, rates, len(comparisons))
    ]


def has_accepted_score(
    comparison: Comparison, rates: TargetErrorRates, comparison_count: int
) -> bool:
    """Return whether the score is below the accept threshold for `comparison_count` comparisons."""
    return comparison.score < comparison.calibration.get_accept_threshold(rates, comparison_count)


def _apply_uncertain_marks(
    decision: Decision, comparisons: Sequence[Comparison], rates: TargetErrorRates
) -> Decision:
    """Report the closest uncertain mark if it is the only plausible signature of the signer."""
    signatures, best = select_signatures(comparisons, rates), decision.comparison
    marks = [item for item in comparisons if item not in signatures]
    if not marks or decision.verdict is Verdict.GENUINE or (best and best.is_similar):
        return decision
    mark = min(marks, key=lambda item: item.forgery_probability)
    if not signatures or (mark.is_similar and mark.compute_rejection_margin(rates) <= 0):
        return Decision(Verdict.REVIEW, Reason.UNCERTAIN_MARK, mark)
    return decision


def _decide_from_signatures(
    comparisons_by_claim: Sequence[Sequence[Comparison]], rates_by_claim: Sequence[TargetErrorRates]
) -> list[Decision]:
    assignments = _assign_signatures(comparisons_by_claim)
    owners = {best.signature_index: best for best in assignments.values() if best.is_similar}
    # With one claim and one signature, a dissimilar signature cannot be a cosigner's.
    is_unambiguous = (
        len(comparisons_by_claim) == 1
        and len({comparison.signature_index for comparison in comparisons_by_claim[0]}) == 1
    )
    return [
        _decide_claim(comparisons, assignments.get(index), owners, rates, is_unambiguous)
        for index, (comparisons, rates) in enumerate(
            zip(comparisons_by_claim, rates_by_claim, strict=True)
        )
    ]


def _decide_claim(
    comparisons: Sequence[Comparison],
    best: Comparison | None,
    owners: Mapping[int, Comparison],
    rates: TargetErrorRates,
    is_unambiguous: bool,
) -> Decision:
    """Decide one claim, whose assigned comparison is `best`.

    `owners` maps a signature's index to its comparison with the signer that it is attributed to.
    """

    def is_accepted(comparison: Comparison) -> bool:
        return _classify_comparison(comparison, rates, len(comparisons)).verdict is Verdict.GENUINE

    if best is None or not (best.is_similar or is_unambiguous or is_accepted(best)):
        return Decision(Verdict.REVIEW, Reason.SIGNER_NOT_FOUND, best)
    decision = _classify_comparison(best, rates, len(comparisons))
    if decision.verdict is not Verdict.GENUINE:
        return decision
    # Every other signature that resembles one of the signers must also be accepted.
    relevant = [item for item in comparisons if not _belongs_to_other_signer(item, owners)]
    accepted = {item.signature_index for item in relevant if is_accepted(item)}
    conflicts = [
        item for item in relevant if item.is_similar and item.signature_index not in accepted
    ]
    if not conflicts:
        return decision
    worst = max(conflicts, key=lambda item: (item.copy_of is not None, item.forgery_probability))
    if worst.copy_of:
        return Decision(Verdict.REVIEW, Reason.COPY, worst)
    return Decision(Verdict.REVIEW, Reason.PASTED_IMAGE if worst.is_pasted else Reason.MIXED, worst)


def _assign_signatures(
    comparisons_by_claim: Sequence[Sequence[Comparison]],
) -> dict[int, Comparison]:
    """Greedily assign each claim index its best comparison, with one signer for each signature."""
    pairs = [(item, index) for index, items in enumerate(comparisons_by_claim) for item in items]
    pairs.sort(
        key=lambda pair: (not pair[0].is_similar, pair[0].forgery_probability, pair[0].score)
    )
    assignments: dict[int, Comparison] = {}
    signers: dict[int, str | None] = {}
    for comparison, claim_index in pairs:
        if claim_index not in assignments and (
            signers.setdefault(comparison.signature_index, comparison.signer) == comparison.signer
        ):
            assignments[claim_index] = comparison
    return assignments


def _belongs_to_other_signer(comparison: Comparison, owners: Mapping[int, Comparison]) -> bool:
    """Return whether the signature is attributed to another signer and matches them better."""
    owner = owners.get(comparison.signature_index)
    if owner is None or owner.signer == comparison.signer:
        return False
    return owner.forgery_probability <= comparison.forgery_probability


def _classify_comparison(
    comparison: Comparison, rates: TargetErrorRates, comparison_count: int
) -> Decision:
    """Decide from one comparison alone, which is one of `comparison_count` for its claim."""
    if comparison.copy_of:
        return Decision(Verdict.REVIEW, Reason.COPY, comparison)
    if comparison.is_pasted:
        return Decision(Verdict.REVIEW, Reason.PASTED_IMAGE, comparison)
    if not comparison.is_legible:
        return Decision(Verdict.REVIEW, Reason.POOR_IMAGE, comparison)
    accept_threshold = comparison.calibration.get_accept_threshold(rates, comparison_count)
    reject_threshold = comparison.calibration.get_reject_threshold(rates)
    classes = classify_scores(comparison.score, accept_threshold, reject_threshold)
    if classes.accepted:
        return Decision(Verdict.GENUINE, Reason.MATCH, comparison)
    if classes.rejected:
        return Decision(Verdict.SUSPECT, Reason.MISMATCH, comparison)
    is_calibrated = math.isfinite(accept_threshold) and math.isfinite(reject_threshold)
    reason = Reason.UNCERTAIN if is_calibrated else Reason.UNCALIBRATED
    return Decision(Verdict.REVIEW, reason, comparison)
