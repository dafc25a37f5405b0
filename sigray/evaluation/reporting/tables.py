"""Text tables of an evaluation, shared by the terminal output and the HTML report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from sigray.evaluation.metrics import Estimate
from sigray.evaluation.outcomes import OperatingPoint
from sigray.evaluation.protocols import PROTOCOLS
from sigray.evaluation.runner import Evaluation
from sigray.evaluation.verification import VerificationMetrics

type Row = dict[str, str]
"""Cell text by column name."""

_SUMMARY_TITLE = "Rates in %. FAR is of skilled forgeries; FRR and review are of genuine signatures"

# Each of these maps a column name to the attribute that it shows.
_GENUINE_COLUMNS = {
    "accepted": "accepted",
    "review": "review",
    "FRR": "rejected",
    "not judged": "not_judged",
}
_FORGERY_COLUMNS = {"EER": "eer", "FAR": "accepted", "review": "review", "rejected": "rejected"}
_SEPARATION_COLUMNS = {
    "AUC": "auc",
    "average precision": "average_precision",
    "F-beta": "f_beta",
    "Cllr": "cllr",
}
_DETECTION_COLUMNS = {"AP50": "ap50", "precision": "precision", "recall": "recall"}


@dataclass(frozen=True)
class Table:
    """A titled table whose rows all have the same columns."""

    title: str
    rows: list[Row]

    @property
    def header(self) -> list[str]:
        return list(self.rows[0])

    @property
    def cells(self) -> list[list[str]]:
        return [list(row.values()) for row in self.rows]


def format_percent(rate: float) -> str:
    """Format a fraction as a percentage without the sign: 0.123 becomes "12.3"."""
    return f"{100 * rate:.{2 if 0 < rate < 0.001 else 1}f}"


def format_percent_estimate(estimate: Estimate) -> str:
    """Format a rate and its interval as percentages, such as "12.3 (10.1-14.9)"."""
    return "{} ({}-{})".format(*map(format_percent, estimate))


def build_summary_tables(evaluation: Evaluation) -> list[Table]:
    """Return the non-empty tables of the main metrics."""
    counts = select_summary_reference_counts(evaluation)
    rows = _build_rows(
        evaluation, lambda metrics: [_format_summary(metrics)] * (metrics.references in counts)
    )
    tables = [Table(_SUMMARY_TITLE, rows), _build_detection_table(evaluation)]
    return [table for table in [*tables, *_build_protocol_tables(evaluation)] if table.rows]


def build_tradeoff_tables(points_by_model: Mapping[str, Sequence[OperatingPoint]]) -> list[Table]:
    """Return the table of review share against risk under the first condition, if it has rows."""
    rows, title = [], ""
    for name, points in points_by_model.items():
        for point in (point for point in points if point.condition == points[0].condition):
            title = f"Review share against risk in %, as the mean over corpora ({point.condition})"
            rows.append(
                ({"model": name} if len(points_by_model) > 1 else {})
                | {
                    "refs": str(point.references),
                    "target FAR": format_percent(point.rates.false_accept),
                    "target FRR": format_percent(point.rates.false_reject),
                    "FAR": format_percent(point.skilled.accepted) if point.skilled else "-",
                    "FRR": format_percent(point.genuine.rejected),
                    "genuine to review": format_percent(point.genuine.review),
                }
            )
    return [Table(title, rows)] if rows else []


def build_calibration_table(all_metrics: Sequence[VerificationMetrics]) -> Table:
    """Return the main metrics of one model under one condition."""
    rows = [
        {"corpus": metrics.corpus, "refs": str(metrics.references)} | _format_summary(metrics)
        for metrics in all_metrics
    ]
    return Table(_SUMMARY_TITLE, rows)


def build_full_tables(evaluation: Evaluation) -> list[Table]:
    """Return the non-empty tables of all metrics."""

    def format_genuine(metrics: VerificationMetrics) -> list[Row]:
        return [
            _format_cells(metrics.genuine, _GENUINE_COLUMNS) | {"writers": str(metrics.writers)}
        ]

    def format_worst_writers(metrics: VerificationMetrics) -> list[Row]:
        return [
            {"writer": writer.writer}
            | {
                name: format_percent(getattr(writer, name.lower()))
                for name in ("EER", "FAR", "FRR")
            }
            for writer in metrics.worst_writers
            if metrics.references == min(evaluation.protocol.references)
        ]

    tables = [
        *_build_forgery_tables(evaluation, "skilled"),
        Table("Genuine signatures, %", _build_rows(evaluation, format_genuine)),
        *_build_forgery_tables(evaluation, "random"),
        _build_detection_table(evaluation),
        _build_leakage_table(evaluation),
        Table("The worst writers, %", _build_rows(evaluation, format_worst_writers)),
        *_build_protocol_tables(evaluation),
    ]
    return [table for table in tables if table.rows]


def select_summary_reference_counts(evaluation: Evaluation) -> list[int]:
    """Return [1, 5] if 1, 3 and 5 references were evaluated, and otherwise every count."""
    counts = sorted({metrics.references for metrics in evaluation.models[0].verification})
    return [1, 5] if {1, 3, 5} <= set(counts) else counts


def _format_summary(metrics: VerificationMetrics) -> Row:
    return {
        "skilled EER": format_percent_estimate(metrics.skilled.eer) if metrics.skilled else "-",
        "random EER": format_percent(metrics.random.eer[0]) if metrics.random else "-",
        "FAR": format_percent(metrics.skilled.accepted[0]) if metrics.skilled else "-",
        "FRR": format_percent(metrics.genuine.rejected[0]),
        "review": format_percent(metrics.genuine.review[0]),
    }


def _format_cells(metrics: object, columns: Mapping[str, str]) -> Row:
    """Format error and verdict rates as percentages, and other metrics as decimals."""
    estimates = {column: getattr(metrics, name) for column, name in columns.items()}
    if columns in (_GENUINE_COLUMNS, _FORGERY_COLUMNS):
        return {column: format_percent_estimate(value) for column, value in estimates.items()}
    return {column: "{:.3f} ({:.3f}-{:.3f})".format(*value) for column, value in estimates.items()}


def _format_model_cell(evaluation: Evaluation, model_name: str) -> Row:
    return {"model": model_name} if len(evaluation.models) > 1 else {}


def _build_rows(
    evaluation: Evaluation, format_rows: Callable[[VerificationMetrics], Sequence[Row]]
) -> list[Row]:
    """Prefix rows with their identifying columns, and place the models' rows next to each other."""
    conditions, keyed_rows = list(evaluation.protocol.conditions), []
    for model in evaluation.models:
        for metrics in model.verification:
            prefix = {"corpus": metrics.corpus}
            prefix |= {"condition": metrics.condition} if conditions != ["scanned"] else {}
            prefix |= {"refs": str(metrics.references)} | _format_model_cell(evaluation, model.name)
            key = metrics.corpus, conditions.index(metrics.condition), metrics.references
            keyed_rows += [(key, prefix | row) for row in format_rows(metrics)]
    return [row for _, row in sorted(keyed_rows, key=lambda keyed_row: keyed_row[0])]


def _build_forgery_tables(evaluation: Evaluation, kind: str) -> Iterator[Table]:
    def format_rows(columns: Mapping[str, str], metrics: VerificationMetrics) -> list[Row]:
        return [_format_cells(forgeries, columns)] if (forgeries := getattr(metrics, kind)) else []

    positive_class = f" as the positive class; beta is {evaluation.protocol.beta:g}"
    for suffix, columns in (", %", _FORGERY_COLUMNS), (positive_class, _SEPARATION_COLUMNS):
        rows = _build_rows(evaluation, partial(format_rows, columns))
        yield Table(f"{kind.title()} forgeries{suffix}", rows)


def _build_detection_table(evaluation: Evaluation) -> Table:
    rows = [
        {"corpus": metrics.corpus}
        | _format_model_cell(evaluation, model.name)
        | {"pages": str(metrics.pages)}
        | _format_cells(metrics, _DETECTION_COLUMNS)
        | {"false alarms": f"{len(metrics.false_alarms)} of {metrics.unsigned_pages}"}
        for model in evaluation.models
        for metrics in model.detection
    ]
    rows.sort(key=lambda row: row["corpus"])
    return Table("Detection. False alarms are counted on unsigned pages", rows)


def _build_protocol_tables(evaluation: Evaluation) -> Iterator[Table]:
    for name in evaluation.models[0].papers:
        results = [(model, result) for model in evaluation.models for result in model.papers[name]]
        rows = [
            {"corpus": result.corpus}
            | _format_model_cell(evaluation, model.name)
            | {"case": result.case, "metric": result.figure}
            | {"here": format_percent_estimate(result.value)}
            | {"paper": f"{100 * result.published:g}" if result.published else "-"}
            for model, result in results
        ]
        if not any(result.published for _, result in results):
            rows = [{key: row[key] for key in row if key != "paper"} for row in rows]
        yield Table(PROTOCOLS[name].title, sorted(rows, key=lambda row: row["corpus"]))


def _build_leakage_table(evaluation: Evaluation) -> Table:
    rows: dict[str, Row] = {}
    for leakage in evaluation.leaks:
        row = rows.setdefault(leakage.corpus, {"corpus": leakage.corpus})
        row[leakage.trait] = format_percent_estimate(leakage.eer) + " leaks" * leakage.leaks
    title = "Leak check: the skilled EER of one trait alone, %. An uninformative trait gives 50"
    return Table(title, list(rows.values()))
