"""The `serve` command."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from sigray.cli import options
from sigray.cli.console import print_line
from sigray.cli.progress import show_progress_bars
from sigray.cli.remedies import add_remedy
from sigray.runtime.config import DEFAULT_ERROR_RATE


def serve_api(
    host: Annotated[
        str, Option(help="The address to listen on. Use a TLS proxy unless it is loopback.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535, metavar="N", help="The port.")] = 8000,
    replicas: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Maximum replica count. Default: the CPU count."),
    ] = None,
    directory: Annotated[
        Path | None,
        Option(
            "--folder",
            metavar="DIR",
            help="Holds the key, batches and logs. Default: in SIGRAY_HOME.",
        ),
    ] = None,
    model: options.Model = None,
    store: options.Store = None,
    false_accept: options.FalseAccept = DEFAULT_ERROR_RATE,
    false_reject: options.FalseReject = DEFAULT_ERROR_RATE,
) -> None:
    """Serve the HTTP API and its web page until Ctrl-C.

    Requests need the key in SIGRAY_API_KEY, or the key generated at the first start. The signal
    USR1 reloads --model without dropping requests.

    Example: sigray serve --port 8000
    """
    from sigray.service.config import ServiceOptions
    from sigray.service.launcher import ListenError, run_service

    service_options = ServiceOptions(
        model=model,
        store=store,
        folder=directory,
        false_accept=false_accept,
        false_reject=false_reject,
    )
    with add_remedy(ListenError, "Change --host or --port."), ExitStack() as startup_progress:
        startup_progress.enter_context(show_progress_bars("Starting"))

        def log_status(message: str) -> None:
            startup_progress.close()
            print_line(message)

        run_service(service_options, host, port, replicas, log_status)
