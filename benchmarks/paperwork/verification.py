"""The verification rows: genuine, forged and impostor signatures under one condition."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from benchmarks.paperwork import crops, pages
from benchmarks.paperwork.assets import Assets
from benchmarks.paperwork.canvas import GREEN, RED, Sample
from benchmarks.paperwork.context import Context
from benchmarks.paperwork.corpora import Writer
from benchmarks.paperwork.masks import Mask, read_mask
from benchmarks.paperwork.metrics import Rate, estimate_eer, estimate_rate
from sigray import Result

CONDITIONS: dict[str, Callable[[Mask, Assets], Sample]] = {
    "clean": crops.generate_plain,
    "ruled": crops.generate_ruled,
    "squared": partial(crops.generate_ruled, squared=True),
    "ruled-reference": crops.generate_ruled,
    "frame-3": partial(crops.generate_framed, degrees=3),
    "frame-5": partial(crops.generate_framed, degrees=5),
    "turned-20": partial(crops.generate_plain, degrees=20),
    "turned-30": partial(crops.generate_plain, degrees=30),
    "letter-20": partial(pages.generate_letter, degrees=20),
    "red-seal": crops.generate_sealed,
    "red-ink": partial(crops.generate_plain, color=RED),
    "green-ink": partial(crops.generate_plain, color=GREEN),
    "edge-line": crops.generate_edge_line,
    "thumbnail": crops.generate_thumbnail,
}


def get_score(result: Result | None) -> float:
    """Return infinity if the signature was not compared."""
    if result is None or result.forgery_probability is None or result.reason == "poor_image":
        return math.inf
    return result.forgery_probability


def enroll_for_row(context: Context, row: str, writer: Writer) -> str | None:
    """Return the enrolled signer's name, or None if enrollment failed.

    The row "ruled-reference" has one reference, on ruled paper. The others have five plain files
    or, if those are rejected, the first alone, so that every version is scored on the same writers.
    """
    if row == "ruled-reference":
        signer = f"{writer.name}-ruled"
        assets = context.create_assets(signer)
        data = crops.generate_ruled(read_mask(writer.references[0]), assets).data
    elif context.enroll_writer(writer):
        signer, data = f"{writer.name}-single", writer.references[0].read_bytes()
    else:
        return writer.name
    return None if context.enroll_signer(signer, [data]) else signer


def measure_verification(context: Context, row: str) -> dict[str, Rate]:
    """A genuine signature is "rejected" if it is `suspect`, not attributed or not compared."""
    outcomes, writer_scores = defaultdict(list), []
    for writer in context.corpora.writers[: context.size]:
        signer = enroll_for_row(context, row, writer)
        claims = [[context.verifier.profile(signer)]] if signer else []
        impostor_paths = context.corpora.get_impostor(writer).genuine[:1]
        # These keys are part of each sample's random seed, so renaming one changes the samples.
        questioned = {
            "genuine": writer.genuine,
            "skilled": writer.forged,
            "stranger": impostor_paths,
        }
        scores = defaultdict(list)
        for kind, paths in questioned.items():
            for index, path in enumerate(paths):
                name = f"{writer.name}-{kind}-{index}"
                sample = CONDITIONS[row](read_mask(path), context.create_assets(f"{row}/{name}"))
                results = context.verifier.check(sample.data, claims, pictures=())
                result = results[0] if signer else None
                verdict, reason = (result.verdict, result.reason) if result else ("error", "")
                scores[kind].append(get_score(result))
                failed = verdict == "genuine"
                if kind == "genuine":
                    asserted = verdict in ("suspect", "unsigned")
                    unscored = math.isinf(get_score(result))
                    failed = asserted or unscored or reason == "signer_not_found"
                    outcomes["genuine rejected"].append(failed)
                    outcomes["genuine suspect or unsigned"].append(asserted)
                    outcomes["genuine passed"].append(verdict == "genuine")
                elif kind == "stranger":
                    outcomes["strangers called genuine"].append(failed)
                if failed:
                    context.record_failure(name if signer else f"{name} unenrolled", sample, result)
        writer_scores.append((scores["genuine"], scores["skilled"]))
    rates = {name: estimate_rate(values) for name, values in outcomes.items()}
    return rates | {"skilled EER": estimate_eer(writer_scores)}
