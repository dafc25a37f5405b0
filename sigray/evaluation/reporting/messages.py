"""The summary of an evaluation, warnings about its validity, and notes on how to read it."""

from collections.abc import Iterator, Sequence

from sigray.evaluation.leakage import CONDITION_BY_TRAIT, TraitLeakage
from sigray.evaluation.outcomes import OperatingPoint, VerdictShares
from sigray.evaluation.protocols import PROTOCOLS
from sigray.evaluation.runner import Evaluation, ModelEvaluation
from sigray.evaluation.trials import describe_unusable_references
from sigray.verification.calibration import TargetErrorRates

MIN_RELIABLE_WRITER_COUNT = 10
MAX_NOT_JUDGED_RATE = 0.05


def summarize_evaluation(evaluation: Evaluation) -> list[str]:
    """Return `describe_outcomes` for each model, prefixed with its name if there are several."""
    return [
        f"{model.name}: " * (len(evaluation.models) > 1) + sentence
        for model in evaluation.models
        for sentence in describe_outcomes(model.operating_points, model.rates)
    ]


def describe_outcomes(points: Sequence[OperatingPoint], rates: TargetErrorRates) -> Iterator[str]:
    """Yield the verdicts of 100 signatures at `rates`, for each condition and reference count."""
    for point in points:
        if point.rates == rates:
            references = f"{point.references} reference" + "s" * (point.references > 1)
            text = f"With {references} ({point.condition}), of 100 genuine signatures "
            text += _describe_shares(point.genuine)
            if point.skilled:
                text += f" Of 100 skilled forgeries, {_describe_shares(point.skilled)}"
            yield text


def _describe_shares(shares: VerdictShares) -> str:
    counts = (f"{round(100 * share, 1):g}" for share in vars(shares).values())
    return "{} pass, {} go to review and {} are rejected.".format(*counts)


def collect_warnings(evaluation: Evaluation) -> list[str]:
    """Return a sentence or two for each reason that the metrics may be misleading."""
    models = evaluation.models
    unusable_references = describe_unusable_references(evaluation.unusable_references)
    return [
        *(warning for model in models for warning in _warn_training_overlap(model)),
        *_warn_duplicates(evaluation),
        *filter(None, [evaluation.skipped, unusable_references]),
        *_warn_leakage([leakage for leakage in evaluation.leaks if leakage.leaks]),
        *_warn_small_sample(models[0]),  # All models run the same trials.
        *(warning for model in models for warning in _warn_verdict_rates(model)),
        *_warn_protocols(models),
    ]


def collect_notes(evaluation: Evaluation) -> list[str]:
    """Return notes on the intervals, and on the data and reference counts that were excluded."""
    notes = ["Parentheses give 95% confidence intervals over writers or pages."]
    if evaluation.left_out:
        notes.append(f"Files excluded as seen in training or calibration: {evaluation.left_out:,}.")
    if evaluation.duplicates.repeats and not evaluation.protocol.keep_duplicates:
        notes.append(f"Repeated images excluded: {evaluation.duplicates.repeats:,}.")
    evaluated = {metrics.references for metrics in evaluation.models[0].verification}
    if evaluated and (missing := sorted(set(evaluation.protocol.references) - evaluated)):
        notes.append(
            f"There are no metrics for {' or '.join(map(str, missing))} references, because no "
            "writer has more distinct genuine signatures than that."
        )
    return notes


def _warn_protocols(models: Sequence[ModelEvaluation]) -> Iterator[str]:
    for name in models[0].papers:
        if any(model.papers[name] for model in models):
            yield PROTOCOLS[name].warning
        else:
            yield f"The protocol {name} has no results: too few writers have skilled forgeries."


def _warn_training_overlap(model: ModelEvaluation) -> Iterator[str]:
    for overlap in model.exposure:
        if overlap.trained_on:
            yield (
                f"{model.name} was trained on {overlap.trained_on} of the {overlap.measured} "
                f"writers or pages evaluated in {overlap.corpus}. Do not trust these metrics: the "
                "error rates on new data will be higher."
            )
    if corpora := [overlap.corpus for overlap in model.exposure if overlap.tuned_on]:
        yield (
            f"{model.name} was calibrated on writers or pages evaluated in {', '.join(corpora)}, "
            "so its error rates there are optimistic."
        )


def _warn_duplicates(evaluation: Evaluation) -> Iterator[str]:
    duplicates, were_kept = evaluation.duplicates, evaluation.protocol.keep_duplicates
    if conflicts := duplicates.describe_conflicts():
        action = "counted, so do not trust the metrics" if were_kept else "excluded"
        yield f"{conflicts} They were {action}. Check whether one person appears under two names."
    if were_kept and duplicates.repeats:
        yield f"Repeated images were kept ({duplicates.repeats}), so the metrics are optimistic."


def _warn_leakage(leaks: Sequence[TraitLeakage]) -> Iterator[str]:
    for corpus in dict.fromkeys(leak.corpus for leak in leaks):
        ranked = sorted(
            (leak for leak in leaks if leak.corpus == corpus), key=lambda leak: leak.eer
        )
        traits = ", ".join(f"{leak.trait} (EER {leak.eer[0]:.1%})" for leak in ranked)
        conditions = ", ".join(dict.fromkeys(CONDITION_BY_TRAIT[leak.trait] for leak in ranked))
        yield (
            f"In {corpus}, forgeries can be identified without reading the handwriting, by "
            f"{traits}. Trust a metric only if it also holds under these conditions: {conditions}."
        )


def _warn_small_sample(model: ModelEvaluation) -> Iterator[str]:
    # Metrics are ordered by increasing reference count, so the first entry has the lowest.
    small_corpora: dict[str, str] = {}
    for metrics in model.verification:
        if metrics.writers < MIN_RELIABLE_WRITER_COUNT:
            suffix = f" with {metrics.references} or more references" * (metrics.references > 1)
            small_corpora.setdefault(metrics.corpus, metrics.corpus + suffix)
    if small_corpora:
        yield (
            f"The metrics for {', '.join(small_corpora.values())} are based on fewer than "
            f"{MIN_RELIABLE_WRITER_COUNT} writers, so their confidence intervals are too narrow."
        )
    verified = {metrics.corpus for metrics in model.verification}
    with_forgeries = {metrics.corpus for metrics in model.verification if metrics.skilled}
    if corpora := ", ".join(sorted(verified - with_forgeries)):
        yield (
            f"There are no skilled forgeries in {corpora}. Random forgeries are much easier to "
            "reject, and do not predict the error rate on skilled forgeries."
        )
    if corpora := ", ".join(
        metrics.corpus for metrics in model.detection if not metrics.signatures
    ):
        yield f"No page of {corpora} has a labeled box, so only its false alarms are meaningful."
    evaluated = verified | {metrics.corpus for metrics in model.detection}
    if corpora := ", ".join(sorted({overlap.corpus for overlap in model.exposure} - evaluated)):
        yield f"No writer in {corpora} has enough distinct genuine signatures for a trial."


def _warn_verdict_rates(model: ModelEvaluation) -> Iterator[str]:
    for verdict, rate_name, flag in (
        ("genuine", "FAR", "can_accept"),
        ("suspect", "FRR", "can_reject"),
    ):
        counts = {
            metrics.references for metrics in model.verification if not getattr(metrics, flag)
        }
        if counts:
            yield (
                f"{model.name} was calibrated on too few signatures to return {verdict} at these "
                f"rates with {' or '.join(map(str, sorted(counts)))} references, so its "
                f"{rate_name} there is meaningless."
            )
    often_not_judged, above_target = set(), set()
    for metrics in model.verification:
        label, not_judged = f"{metrics.corpus} ({metrics.condition})", metrics.genuine.not_judged[0]
        if not_judged > MAX_NOT_JUDGED_RATE:
            often_not_judged.add(label)
        min_far = metrics.skilled.accepted[1] if metrics.skilled else 0
        min_frr = metrics.genuine.rejected[1] - not_judged
        if min_far > model.rates.false_accept or min_frr > model.rates.false_reject:
            above_target.add(label)
    if labels := ", ".join(sorted(often_not_judged)):
        yield (
            f"{model.name} found no legible signature in over {MAX_NOT_JUDGED_RATE:.0%} of the "
            f"genuine trials in {labels}. Those trials count as rejected."
        )
    if labels := ", ".join(sorted(above_target)):
        yield f"{model.name} exceeds its target error rates in {labels}. Calibrate it on such data."
