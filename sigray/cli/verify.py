"""The `compare`, `verify` and `detect` commands."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument

from sigray.cli import options
from sigray.cli.console import (
    VERDICT_COLORS,
    escape_control_characters,
    print_error,
    print_json,
    print_line,
)
from sigray.cli.remedies import REMEDIES
from sigray.errors import SigrayError, append_remedy
from sigray.runtime.config import DEFAULT_ERROR_RATE

if TYPE_CHECKING:
    from sigray.results import Result

Files = Annotated[list[str], Argument(metavar="FILE...", help="Cropped signatures or documents.")]


def compare_signature(
    questioned: Annotated[str, Argument(help="A cropped signature or a whole document.")],
    references: Annotated[list[str], Argument(help="Files with the signer's genuine signature.")],
    pages: options.Pages = None,
    box: options.Region = None,
    model: options.Model = None,
    false_accept: options.FalseAccept = DEFAULT_ERROR_RATE,
    false_reject: options.FalseReject = DEFAULT_ERROR_RATE,
    as_json: options.Json = False,
) -> None:
    """Compare a signature with references, without the store.

    Exits with 0 for genuine, 1 for any other verdict and 2 for an error. --pages and --box
    apply to the questioned file.

    Example: sigray compare cheque.png card.png
    """
    from sigray.verifier import Verifier

    verifier = Verifier(model, false_accept=false_accept, false_reject=false_reject)
    region = options.parse_region_options(pages, box)
    compare_file = partial(verifier.compare, references=references, **region)
    results = _check_files([questioned], compare_file, verifier.model_id, as_json)
    if as_json:
        print_json(results[0].to_dict())
    raise typer.Exit(_get_exit_code(results, {"genuine"}))


def verify_documents(
    signer: options.Signer,
    files: Files,
    pages: options.Pages = None,
    box: options.Region = None,
    model: options.Model = None,
    store: options.Store = None,
    false_accept: options.FalseAccept = DEFAULT_ERROR_RATE,
    false_reject: options.FalseReject = DEFAULT_ERROR_RATE,
    as_json: options.Json = False,
) -> None:
    """Verify documents against an enrolled signer.

    Exits with 0 if all are genuine, 1 for any other verdict and 2 for an error.

    Example: sigray verify 00417 contract.pdf --pages 2
    """
    from sigray.verifier import Verifier

    verifier = Verifier(model, store, false_accept=false_accept, false_reject=false_reject)
    verify_file = partial(verifier.verify, signer, **options.parse_region_options(pages, box))
    results = _check_files(files, verify_file, verifier.model_id, as_json, signer)
    if as_json:
        print_json([result.to_dict() for result in results])
    raise typer.Exit(_get_exit_code(results, {"genuine"}))


def detect_signatures(
    files: Files,
    pages: options.Pages = None,
    box: options.Region = None,
    model: options.Model = None,
    as_json: options.Json = False,
) -> None:
    """Report whether documents are signed, and where.

    Exits with 0, or with 2 if a file could not be read.

    Example: sigray detect contract.pdf archive/cheques/*.jpg
    """
    from sigray.verifier import Verifier

    verifier, region = Verifier(model), options.parse_region_options(pages, box)

    def check_file(file: str) -> Result:
        return verifier.check(file, [], pictures=(), **region)[0]

    results = _check_files(files, check_file, verifier.model_id, as_json)
    if as_json:
        print_json([result.to_dict() for result in results])
    raise typer.Exit(_get_exit_code(results, {"signed", "unsigned", "review"}))


def _check_files(
    files: Sequence[str],
    check_file: Callable[[str], Result],
    model_id: str,
    as_json: bool,
    signer: str | None = None,
) -> list[Result]:
    """Return a result per file, continuing after errors. Print each at once unless `as_json`."""
    from sigray.results import Result

    results = []
    for file in files:
        try:
            results.append(check_file(file))
        except SigrayError as error:
            results.append(Result.from_error(file, signer, error, model_id))
            print_error(error)
        else:
            if not as_json:
                _print_result(results[-1])
    return results


def _print_result(result: Result) -> None:
    verdict = typer.style(result.verdict, fg=VERDICT_COLORS[result.verdict], bold=True)
    probability = result.forgery_probability
    detail = "" if probability is None else f", forgery probability {probability:.2f}"
    if result.copy_of:
        detail = f" of reference {result.copy_of}"
    reason = "" if result.reason == "no_claim" else f" ({result.reason}{detail})"
    typer.echo(f"{escape_control_characters(result.document)}: {verdict}{reason}")
    if reason:
        print_line(f"  {append_remedy(result.message, result.reason, REMEDIES)}")
    has_choice = probability is not None and len(result.signatures) > 1
    for signature in result.signatures:
        is_deciding = has_choice and (signature.page, signature.box) == (result.page, result.box)
        print_line(
            f"  page {signature.page}, box {','.join(map(str, signature.box))}, "
            f"confidence {signature.confidence:.2f}"
            f"{', uncertain' * signature.is_uncertain}{'  <- this one' * is_deciding}"
        )


def _get_exit_code(results: Sequence[Result], successful_verdicts: set[str]) -> int:
    verdicts = {result.verdict.value for result in results}
    return 2 if "error" in verdicts else 0 if verdicts <= successful_verdicts else 1
