"""The detection and enrollment rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

from benchmarks.paperwork import crops, figures, pages
from benchmarks.paperwork.assets import Assets
from benchmarks.paperwork.canvas import Sample
from benchmarks.paperwork.cheques import generate_cheques
from benchmarks.paperwork.context import Context
from benchmarks.paperwork.masks import read_mask
from benchmarks.paperwork.metrics import Rate, compute_coverage, count_matches, estimate_rate
from sigray import Box

type Samples = Iterable[tuple[str, Sample]]
type Scorer = Callable[[Sample, list[Box]], dict[str, list[bool]]]
"""Maps a sample and the detected boxes to outcomes by metric. A false outcome is a failure."""

UNSIGNED_GENERATORS: dict[str, Callable[[Assets], Sample]] = {
    "blank-ruled": lambda assets: crops.generate_ruled(None, assets, assets.rng.random() < 0.5),
    "logo-letters": pages.generate_unsigned_letter,
    "handwritten-forms": pages.generate_form,
    **{
        f"contract-{name}": partial(
            pages.generate_contract, render_distractor=renderer, labels=labels
        )
        for name, renderer, labels in [
            ("initials", pages.render_initials, ["Initials"]),
            ("date", pages.render_date, ["Date", "Date", "Signature"]),
            ("printed-name", pages.render_printed_name, ["Name", "Name", "Signature"]),
            ("script-font", pages.render_script_name, ["Signature"]),
        ]
    },
    "charts": figures.generate_chart,
    "photographs": figures.generate_photograph,
}


def generate_unsigned(context: Context, row: str) -> Iterator[tuple[str, Sample]]:
    for index in range(context.size):
        yield str(index), UNSIGNED_GENERATORS[row](context.create_assets(f"{row}/{index}"))


def read_tobacco_pages(context: Context, include_signed: bool) -> Iterator[tuple[str, Sample]]:
    selected = [
        page for page in context.corpora.list_tobacco_pages() if include_signed or not page[1]
    ]
    for path, boxes in selected[: context.file_limit]:
        yield path.stem, Sample(path.read_bytes(), boxes)


def read_distractor_pages(context: Context) -> Iterator[tuple[str, Sample]]:
    for path in context.corpora.list_distractors("pages/")[: context.file_limit]:
        yield f"{path.parent.name}-{path.stem}", Sample(path.read_bytes())


def read_crops(context: Context) -> Iterator[tuple[str, Sample]]:
    for writer in context.corpora.writers[: context.file_limit]:
        for path in writer.genuine:
            yield f"{writer.name}-{path.stem}", Sample(path.read_bytes())


def generate_letters(context: Context) -> Iterator[tuple[str, Sample]]:
    for writer in context.corpora.writers[: context.size]:
        for index, path in enumerate(writer.genuine):
            name = f"{writer.name}-{index}"
            assets = context.create_assets(f"letter/{name}")
            yield name, pages.generate_letter(read_mask(path), assets, assets.rng.uniform(0, 3))


def generate_sheets(context: Context) -> Iterator[tuple[str, Sample]]:
    for index in range(max(1, context.size // 10)):
        assets = context.create_assets(f"sheet/{index}")
        paths = [path for writer in context.corpora.writers for path in writer.references[:2]]
        masks = [read_mask(paths[choice]) for choice in assets.rng.permutation(len(paths))[:60]]
        yield str(index), pages.generate_attendance_sheet(masks, assets)


def score_boxes(sample: Sample, boxes: list[Box]) -> dict[str, list[bool]]:
    count = count_matches(sample.boxes, boxes, 0.5)
    return {
        "recall": [index < count for index in range(len(sample.boxes))],
        "precision": [index < count for index in range(len(boxes))],
    }


def score_cheque(sample: Sample, boxes: list[Box]) -> dict[str, list[bool]]:
    return {"first box correct": [count_matches(sample.boxes, boxes[:1], 0.3) == 1]}


def score_coverage(sample: Sample, boxes: list[Box]) -> dict[str, list[bool]]:
    """The IoU condition excludes a box that covers the ink by covering the page."""
    matching = [box for box in boxes if box.iou(sample.boxes[0]) >= 0.3]
    covered = any(compute_coverage(sample.ink_points[0], box) >= 0.98 for box in matching)
    return {"box holds 98% of ink": [covered]}


def measure_detection(context: Context, samples: Samples, scorer: Scorer | None) -> dict[str, Rate]:
    """Without a `scorer`, the `samples` are unsigned and any other verdict is a failure."""
    outcomes = defaultdict(list)
    for name, sample in samples:
        result = context.verifier.check(sample.data, [], pictures=())[0]
        signed = result.verdict == "signed"
        outcomes["signed"].append(signed)
        outcomes["uncertain_mark"].append(result.reason == "uncertain_mark")
        boxes = [signature.box for signature in result.signatures] if signed else []
        scored = scorer(sample, boxes) if scorer else {}
        for metric, values in scored.items():
            outcomes[metric].extend(values)
        is_correct = all(map(all, scored.values())) if scorer else result.verdict == "unsigned"
        if not is_correct:
            context.record_failure(name, sample, result)
    return {metric: estimate_rate(values) for metric, values in outcomes.items() if values}


def measure_file_enrollment(context: Context) -> dict[str, Rate]:
    rejections = []
    for writer in context.corpora.writers[: context.file_limit]:
        rejections.append(bool(reason := context.enroll_writer(writer)))
        for index, path in enumerate(writer.references if reason else []):
            context.record_failure(f"{writer.name}-{index} {reason}", Sample(path.read_bytes()))
    return {"refused": estimate_rate(rejections)}


def measure_sheet_enrollment(context: Context) -> dict[str, Rate]:
    """Also reports the sheets that enroll more references than they have signatures."""
    rejections, surpluses = [], []
    for writer in context.corpora.writers[: context.size]:
        signer, masks = f"{writer.name}-sheet", [read_mask(path) for path in writer.references]
        sample = pages.generate_specimen_sheet(masks, context.create_assets(signer))
        reason = context.enroll_signer(signer, [sample.data])
        result = None if reason else context.verifier.verify(signer, writer.genuine[0])
        rejections.append(bool(reason))
        surpluses.append(result is not None and len(result.reference_ids) > len(masks))
        if reason or surpluses[-1]:
            detected = context.verifier.check(sample.data, [], pictures=())[0]
            context.record_failure(f"{writer.name} {reason or 'surplus'}", sample, detected)
    return {"refused": estimate_rate(rejections), "surplus references": estimate_rate(surpluses)}


def create_row(
    source: Callable[[Context], Samples], scorer: Scorer | None = None
) -> Callable[[Context], dict[str, Rate]]:
    return lambda context: measure_detection(context, source(context), scorer)


def read_cheques(context: Context, destination: str | None) -> Samples:
    return islice(generate_cheques(context.corpora.root, destination), context.file_limit)


DETECTION_ROWS = {
    "tobacco-unsigned": create_row(partial(read_tobacco_pages, include_signed=False)),
    "distractor-pages": create_row(read_distractor_pages),
    **{row: create_row(partial(generate_unsigned, row=row)) for row in UNSIGNED_GENERATORS},
    "tobacco-all": create_row(partial(read_tobacco_pages, include_signed=True), score_boxes),
    "crops": create_row(read_crops, lambda sample, boxes: {"found": [bool(boxes)]}),
    "cheques": create_row(partial(read_cheques, destination=None), score_cheque),
    "cheques-to-blank": create_row(partial(read_cheques, destination="blank"), score_cheque),
    "cheques-to-middle": create_row(partial(read_cheques, destination="middle"), score_cheque),
    "sheet-of-60": create_row(generate_sheets, score_boxes),
    "ink-coverage": create_row(generate_letters, score_coverage),
    "enroll-files": measure_file_enrollment,
    "enroll-sheets": measure_sheet_enrollment,
}
