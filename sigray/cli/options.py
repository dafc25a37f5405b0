"""Options that several commands share. Typer derives a flag from its parameter's name."""

from typing import Annotated, Any

from typer import Argument, Option

from sigray.errors import UsageError

Model = Annotated[
    str | None,
    Option(
        metavar="DIR",
        help="A model directory or models:/NAME@ALIAS. Default: SIGRAY_MODEL, else shipped.",
    ),
]
Corpora = Annotated[
    list[str],
    Argument(metavar="CORPUS...", help="Labeled data: directories, tables or s3:// URIs."),
]
Store = Annotated[
    str | None,
    Option(
        metavar="URL",
        help="A database URL or SQLite file. Default: SIGRAY_STORE, else one in SIGRAY_HOME.",
    ),
]
Signer = Annotated[str, Argument(help="An enrolled signer.")]
Pages = Annotated[str | None, Option(metavar="1,3-5", help="Search only these pages.")]
Region = Annotated[
    str | None, Option(metavar="X,Y,WIDTH,HEIGHT", help="Search only this box, in pixels.")
]
FalseAccept = Annotated[
    float, Option(metavar="RATE", help="Target fraction of skilled forgeries called genuine.")
]
FalseReject = Annotated[
    float, Option(metavar="RATE", help="Target fraction of genuine signatures called suspect.")
]
Json = Annotated[bool, Option("--json", help="Print the output as JSON.")]


def parse_region_options(pages: str | None, box: str | None) -> dict[str, Any]:
    """Convert `--pages` and `--box` to the keyword arguments of `Verifier`'s methods.

    Raises:
        UsageError: Either value is malformed.
    """
    from sigray.io.page import parse_page_ranges

    try:
        coordinates = None if box is None else list(map(int, box.replace(",", " ").split()))
    except ValueError:
        raise UsageError(f"--box must be x,y,width,height in whole pixels, not {box!r}.") from None
    return {"pages": None if pages is None else parse_page_ranges(pages), "box": coordinates}
