"""Checks that labeled data is sufficient to calibrate the target error rates."""

from collections.abc import Iterator, Sequence
from math import ceil, isfinite

from sigray.errors import UsageError
from sigray.evaluation.thresholds import MIN_WRITER_COUNT, compute_min_sample_count
from sigray.verification.calibration import Calibration, TargetErrorRates
from sigray.verification.scoring import MAX_CALIBRATED_REFERENCE_COUNT


def check_sample_counts(
    counts: Sequence[tuple[int, int]], rates: TargetErrorRates, notes: Sequence[str]
) -> None:
    """Raise `UsageError` if there are too few writers or signatures to calibrate `rates`.

    Args:
        counts: Each writer's numbers of genuine signatures and of skilled forgeries.
        rates: The target error rates.
        notes: Sentences to append to the error message.
    """
    questioned_counts = [genuine - 1 for genuine, _ in counts if genuine > 1]
    forgery_counts = [forged for genuine, forged in counts if genuine > 1 and forged]
    description = "genuine signatures, in addition to one reference per writer,"
    requirements = [("false-reject", rates.false_reject, questioned_counts, description)]
    if any(forged for _, forged in counts):
        requirements += [("false-accept", rates.false_accept, forgery_counts, "skilled forgeries")]
    problems = []
    for name, rate, writer_counts, description in requirements:
        min_count, total = compute_min_sample_count(rate), sum(writer_counts)
        has_enough_writers = len(writer_counts) >= MIN_WRITER_COUNT
        if not has_enough_writers or total < min_count:
            problems.append(
                f"A {name} rate of {rate:g} needs {min_count:,} {description} from at least "
                f"{MIN_WRITER_COUNT} writers with two or more genuine signatures; there are "
                f"{total:,} from {len(writer_counts)}."
            )
            if has_enough_writers and (min_rate := ceil(3000 / total) / 1000) <= 0.2:
                problems.append(f"That is enough for a {name} rate of {min_rate:g}.")
    if problems:
        raise UsageError(" ".join(["There is too little data.", *problems, *notes]))


def check_calibration(
    calibration: Calibration, rates: TargetErrorRates, has_forgeries: bool
) -> None:
    """Raise `UsageError` if `calibration` is inverted or has no thresholds for one reference."""
    scale = calibration.get_score_calibration(1)
    if scale.slope <= 0:
        raise UsageError(
            "The forgeries are closer to the references than the genuine signatures are. "
            "Check that the labels are not swapped."
        )
    lacks_accept_threshold = has_forgeries and not isfinite(scale.get_accept_threshold(rates))
    if lacks_accept_threshold or not isfinite(scale.get_reject_threshold(rates)):
        raise UsageError(
            f"No thresholds meet a false-accept rate of {rates.false_accept:g} and a false-reject "
            f"rate of {rates.false_reject:g} on these signatures. Add writers, "
            "or allow higher rates."
        )


def describe_limitations(
    calibration: Calibration, rates: TargetErrorRates, has_forgeries: bool
) -> Iterator[str]:
    """Yield a warning for each verdict or reference count that the data could not calibrate."""
    scales = calibration.scales
    thresholds = {"suspect": {count: scales[count].get_reject_threshold(rates) for count in scales}}
    if has_forgeries:
        thresholds["genuine"] = {
            count: scales[count].get_accept_threshold(rates) for count in scales
        }
    else:
        yield (
            "The data has no skilled forgeries, so the new model returns suspect or review but "
            "never genuine, and its forgery probability is fitted to random forgeries only. A "
            f"false-accept rate of {rates.false_accept:g} needs "
            f"{compute_min_sample_count(rates.false_accept):,} skilled forgeries from at least "
            f"{MIN_WRITER_COUNT} writers."
        )
    for verdict, by_count in thresholds.items():
        if missing := [count for count, threshold in by_count.items() if not isfinite(threshold)]:
            yield (
                f"With {missing[0]} or more references, too few questioned signatures remain to "
                f"set a threshold, so the new model may never return {verdict}. Add signatures."
            )
    if (max_count := max(scales)) < MAX_CALIBRATED_REFERENCE_COUNT:
        yield (
            f"Signers with more than {max_count} references use the thresholds for {max_count}, so "
            f"the target rates may not hold for them. Calibrating N references needs "
            f"{MIN_WRITER_COUNT} writers with more than N genuine signatures."
        )
