"""The `evaluate` and `calibrate` commands.

Evaluation modules are imported inside the commands, to keep the other commands' startup fast.
"""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from sigray.cli import options
from sigray.cli.console import format_count, print_error, print_json, print_line, print_table
from sigray.cli.progress import show_progress_bar
from sigray.runtime.config import DEFAULT_ERROR_RATE, resolve_model_location

if TYPE_CHECKING:
    from sigray.evaluation.reporting.tables import Table
    from sigray.evaluation.runner import Evaluation
    from sigray.io.storage import StoragePath

_CONDITION_HELP = "scanned, other-pen, fax, repainted, on-a-form or cheque. May be repeated."
UseRay = Annotated[
    bool | None, Option("--ray/--no-ray", help="Default: on a cluster, or for a large corpus.")
]
Samples = Annotated[
    int | None,
    Option(metavar="N", help="Use N genuine signatures and N forgeries per writer. Default: all."),
]
_PAGE_SAMPLES_HELP = "Question only N of each per writer under on-a-form and cheque."
_IMPOSTORS_HELP = "The maximum number of random forgeries per writer."


def evaluate_models(
    corpora: options.Corpora,
    output_location: Annotated[
        str | None,
        Option("--out", metavar="DIR", help="Write evaluation.json and evaluation.html here."),
    ] = None,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="DIR", help="A directory, URI or 'shipped'. Repeat to compare."),
    ] = None,
    role: Annotated[
        Literal["train", "validation", "test"] | None,
        Option(help="Only writers with this role. Default: all that no model has seen."),
    ] = None,
    conditions: Annotated[
        list[str] | None,
        Option("--condition", metavar="NAME", help=f"{_CONDITION_HELP} Default: scanned."),
    ] = None,
    references: Annotated[
        list[int] | None,
        Option(metavar="N", help="A number of references. May be repeated. Default: 1, 3, 5, 10."),
    ] = None,
    keep_duplicates: Annotated[
        bool, Option("--keep-duplicates", help="Keep pixel-identical images, as papers do.")
    ] = False,
    protocols: Annotated[
        list[str] | None,
        Option(
            "--protocol",
            metavar="NAME",
            help="Also run a published protocol: pairs, thesis or stacking. May be repeated.",
        ),
    ] = None,
    beta: Annotated[float, Option(metavar="N", help="F-beta's weight on recall.")] = 1,
    false_accept: options.FalseAccept = DEFAULT_ERROR_RATE,
    false_reject: options.FalseReject = DEFAULT_ERROR_RATE,
    samples: Samples = None,
    page_samples: Annotated[int | None, Option(metavar="N", help=_PAGE_SAMPLES_HELP)] = None,
    impostors: Annotated[int, Option(metavar="N", help=_IMPOSTORS_HELP)] = 150,
    use_ray: UseRay = None,
    track: Annotated[bool, Option(help="Log to MLflow, if it is installed.")] = True,
    full: Annotated[bool, Option("--full", help="Print every metric.")] = False,
    as_json: options.Json = False,
) -> None:
    """Evaluate models on labeled signatures or pages.

    Arrange your own data as SIGNER/genuine/FILE and SIGNER/forged/FILE.

    Example: sigray evaluate my-signatures --out metrics
    """
    from sigray.corpora.splits import Split
    from sigray.evaluation.execution import ExecutionOptions
    from sigray.evaluation.reporting import messages, output, tables
    from sigray.evaluation.runner import EvaluationProtocol, run_evaluation
    from sigray.evaluation.sampling import SampleLimits
    from sigray.evaluation.verification import DEFAULT_REFERENCE_COUNTS
    from sigray.io.storage import parse_storage_path
    from sigray.runtime.tracking import is_mlflow_installed
    from sigray.verifier import Verifier

    protocol = EvaluationProtocol(
        role=role and Split(role),
        conditions=conditions or ["scanned"],
        references=references or DEFAULT_REFERENCE_COUNTS,
        keep_duplicates=keep_duplicates,
        beta=beta,
        papers=protocols or (),
        limits=SampleLimits(samples, page_samples, impostors),
    )
    verifiers = {
        name: Verifier(name, false_accept=false_accept, false_reject=false_reject)
        for name in models or [resolve_model_location(None) or "shipped"]
    }
    sources = [parse_storage_path(corpus) for corpus in corpora]
    directory = parse_storage_path(output_location) if output_location else None
    if isinstance(directory, Path):
        directory.mkdir(parents=True, exist_ok=True)
    with show_progress_bar("Evaluating") as report_progress:
        execution = ExecutionOptions(use_ray, report_progress)
        evaluation = run_evaluation(sources, verifiers, protocol, execution)
    # The metrics are expensive to compute, so they are saved before anything else can fail.
    try:
        if directory:
            output.write_json(evaluation, directory)
    finally:
        if as_json:
            print_json(output.to_dict(evaluation))
        else:
            build_tables = tables.build_full_tables if full else tables.build_summary_tables
            for sentence in messages.summarize_evaluation(evaluation):
                print_line(sentence)
            print_line()
            tradeoff_tables = tables.build_tradeoff_tables(evaluation.operating_points)
            _print_report(
                tradeoff_tables + build_tables(evaluation), messages.collect_warnings(evaluation)
            )
            for note in messages.collect_notes(evaluation):
                print_line(note)
    if (track := track and is_mlflow_installed()) or directory:
        _publish_report(evaluation, directory, corpora if track else None)
    if not as_json:
        print_line(
            f"All metrics and plots: {directory / output.HTML_FILE_NAME}"
            if directory
            else "--full prints every metric, and --out DIR writes them with plots."
        )


def calibrate_model(
    corpora: options.Corpora,
    output_location: Annotated[
        str, Option("--out", metavar="DIR", help="The new model directory.")
    ],
    model: options.Model = None,
    false_accept: options.FalseAccept = DEFAULT_ERROR_RATE,
    false_reject: options.FalseReject = DEFAULT_ERROR_RATE,
    conditions: Annotated[
        list[str] | None,
        Option(
            "--condition", metavar="NAME", help=f"{_CONDITION_HELP} Default: all but repainted."
        ),
    ] = None,
    samples: Samples = None,
    page_samples: Annotated[int, Option(metavar="N", help=_PAGE_SAMPLES_HELP)] = 4,
    impostors: Annotated[int, Option(metavar="N", help=_IMPOSTORS_HELP)] = 600,
    use_ray: UseRay = None,
    as_json: options.Json = False,
) -> None:
    """Copy a model, with thresholds calibrated on your own signatures.

    Arrange them as SIGNER/genuine/FILE and SIGNER/forged/FILE.

    Example: sigray calibrate my-signatures --out my-model
    """
    from sigray.evaluation.calibration import EXCLUDED_WRITERS_MESSAGE, recalibrate_model
    from sigray.evaluation.execution import ExecutionOptions
    from sigray.evaluation.reporting.messages import describe_outcomes
    from sigray.evaluation.reporting.tables import build_calibration_table, build_tradeoff_tables
    from sigray.evaluation.sampling import SampleLimits
    from sigray.evaluation.thresholds import CALIBRATION_CONDITIONS
    from sigray.io.storage import parse_storage_path
    from sigray.model import Model
    from sigray.verification.calibration import TargetErrorRates

    rates = TargetErrorRates(false_accept, false_reject)
    conditions = conditions or list(CALIBRATION_CONDITIONS)
    limits = SampleLimits(samples, page_samples, impostors)
    *sources, directory = map(parse_storage_path, [*corpora, output_location])
    with show_progress_bar("Calibrating") as report_progress:
        execution = ExecutionOptions(use_ray, report_progress)
        summary = recalibrate_model(
            sources, directory, Model(model), rates, conditions, execution, limits
        )
    if as_json:
        print_json(asdict(summary))
        return
    writers = format_count(summary.writers, "writer")
    for title, points in ("Before", summary.before), ("After", summary.after):
        if points:
            print_line(f"{title} calibration, on the {writers} used for it:")
            for sentence in describe_outcomes(points, rates):
                print_line(sentence)
            print_line()
    tables = build_tradeoff_tables({output_location: summary.after})
    _print_report([*tables, build_calibration_table(summary.figures)], summary.warnings)
    if summary.left_out:
        print_line(EXCLUDED_WRITERS_MESSAGE.format(summary.left_out))
    rate_flags = "".join(
        f" --{name.replace('_', '-')} {rate:g}"
        for name, rate in asdict(rates).items()
        if rate != DEFAULT_ERROR_RATE
    )
    print_line(f"Wrote {output_location}. Use it with --model {output_location}{rate_flags}")


def _print_report(tables: Iterable[Table], warnings: Iterable[str]) -> None:
    for table in tables:
        print_line(table.title)
        print_table(table.header, table.cells)
        print_line()
    for warning in warnings:
        print_line(f"Warning: {warning}")
        print_line()


def _publish_report(
    evaluation: Evaluation, directory: StoragePath | None, tracked_corpora: list[str] | None
) -> None:
    """Write the HTML report to `directory`, and log to MLflow if `tracked_corpora` is given."""
    from sigray.evaluation.reporting import html_report, output
    from sigray.io.storage import write_atomically

    html = html_report.render_html(evaluation)
    if directory:
        write_atomically(directory / output.HTML_FILE_NAME, html)
    try:
        if tracked_corpora:
            output.log_to_mlflow(evaluation, tracked_corpora, html)
    except Exception as error:  # MLflow does not wrap database and object store exceptions.
        print_error(f"The evaluation succeeded, but logging to MLflow failed: {error}")
