"""The command line: argument parsing and printing only.

Each command imports its dependencies when it runs, which keeps startup fast. Typer shows a
command's docstring as its `--help` text.
"""

import io
import sys
import traceback
from collections.abc import Callable
from typing import Annotated

import typer

from sigray.cli import batch, demo, evaluate, serve, signers, train, verify
from sigray.cli.console import print_error, print_line
from sigray.errors import SigrayError

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_demo,
    "compare": verify.compare_signature,
    "enroll": signers.enroll_signers,
    "verify": verify.verify_documents,
    "detect": verify.detect_signatures,
    "batch": batch.verify_directory,
    "serve": serve.serve_api,
    "evaluate": evaluate.evaluate_models,
    "calibrate": evaluate.calibrate_model,
    "train": train.train_command,
    "runs": train.runs_command,
}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name, function in COMMANDS.items():
    app.command(name)(function)
app.add_typer(signers.app, name="signers")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print_line(f"sigray {version('sigray')}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find handwritten signatures in scanned documents, and tell genuine ones from forgeries.

    Example: sigray demo
    """


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. Every error exits with 2, because 1 means a non-genuine verdict.

    Args:
        arguments: Defaults to `sys.argv[1:]`.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="sigray")
    except (SigrayError, OSError) as error:
        print_error(error)
        sys.exit(2)
    except Exception:
        traceback.print_exc()
        sys.exit(2)
