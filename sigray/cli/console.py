"""Console output. User-supplied text is never interpreted as markup or terminal control codes."""

import json
import re
import sys
from collections.abc import Iterable, Sequence

import typer

from sigray.cli.remedies import REMEDIES
from sigray.errors import SigrayError, append_remedy

VERDICT_COLORS = {
    "genuine": "green",
    "signed": "blue",
    "review": "yellow",
    "suspect": "red",
    "unsigned": "magenta",
    "error": "red",
}
UNWRAPPED_TABLE_WIDTH = 1000


def escape_control_characters(text: object) -> str:
    """Backslash-escape control characters, and the surrogates that stand for undecodable bytes."""
    pattern = r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]"
    return re.sub(pattern, lambda match: ascii(match[0])[1:-1], str(text))


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun` with a regular plural, such as "1,200 files"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def print_line(text: object = "") -> None:
    """Print escaped `text` to standard output."""
    print(escape_control_characters(text), flush=True)


def print_error(error: object, prefix: str = "") -> None:
    """Print `prefix` and `error` to standard error, with the remedy if it is a `SigrayError`."""
    if isinstance(error, SigrayError):
        error = append_remedy(str(error), error.reason, REMEDIES)
    print(escape_control_characters(f"sigray: {prefix}{error}"), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    """Print `value` as indented JSON to standard output."""
    typer.echo(json.dumps(value, indent=2, default=str))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. A column named "verdict" is colored, and only a terminal wraps cells."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in header:
        table.add_column(column, overflow="fold")
    for row in rows:
        colors = (
            VERDICT_COLORS.get(str(cell), "") if column == "verdict" else ""
            for column, cell in zip(header, row, strict=True)
        )
        table.add_row(*map(Text, map(escape_control_characters, row), colors, strict=True))
    console = Console()
    (console if console.is_terminal else Console(width=UNWRAPPED_TABLE_WIDTH)).print(table)
