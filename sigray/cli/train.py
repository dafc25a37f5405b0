"""The `train` and `runs` commands."""

import logging
from typing import Annotated

from typer import Argument, Option

from sigray.cli import options
from sigray.cli.console import print_line
from sigray.cli.progress import print_resume_hint_on_interrupt, show_progress_bars
from sigray.errors import UsageError


def train_command(
    recipe: Annotated[str, Argument(help="strokes, detector, xception-triplet or signet-stack.")],
    corpora: options.Corpora,
    name: Annotated[
        str | None, Option(help="The model's name in MLflow. Default: the recipe's name.")
    ] = None,
    alias: Annotated[str, Option(help="The alias to point at the new version.")] = "candidate",
    out: Annotated[
        str | None, Option(metavar="DIR", help="Also write the model to this new directory.")
    ] = None,
    init: Annotated[
        str | None, Option(metavar="MODEL", help="Fine-tune this model, or 'shipped'.")
    ] = None,
    model: Annotated[
        str | None,
        Option(metavar="MODEL", help="The source of the untrained components. Default: --init."),
    ] = None,
    epochs: Annotated[float | None, Option(metavar="N", help="Default: the recipe's.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Use instead of --epochs.")] = None,
    backbone: Annotated[
        str | None, Option(metavar="NAME", help="For xception-triplet: a timm network.")
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="FILE", help="For xception-triplet: the backbone's weights.")
    ] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="A TOML file of settings.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A setting. May be repeated.")
    ] = None,
    workers: Annotated[
        int | None,
        Option(min=0, metavar="N", help="0 disables Ray. Default: one per GPU, else one per node."),
    ] = None,
    storage: Annotated[
        str | None,
        Option(metavar="DIR", help="For cached data and checkpoints. Default: SIGRAY_STORAGE."),
    ] = None,
) -> None:
    """Train a model, calibrate it and register it in MLflow.

    A recipe trains one component of the model and copies the others. Run the same command again to
    resume from its last checkpoint.

    Example: sigray train strokes my-signatures --init shipped --name mine
    """
    from sigray.io.storage import parse_storage_path
    from sigray.runtime.environment import disable_telemetry, format_install_hint

    disable_telemetry()
    try:
        from sigray.training import run
        from sigray.training.settings import read_settings

        settings_class = run.load_recipe(recipe).settings_class
    except ModuleNotFoundError as error:
        message = f"Training needs the extra 'train' ({error.name} is missing)."
        raise UsageError(f"{message} {format_install_hint('train')}") from error
    flags = {"init": init, "epochs": epochs, "steps": steps}
    flags |= {"backbone": backbone, "weights": weights}
    overrides = dict(map(_parse_assignment, assignments or []))
    overrides |= {key: value for key, value in flags.items() if value is not None}
    settings = read_settings(settings_class, config, overrides)
    output_directory = parse_storage_path(out) if out else None
    run_options = run.RunOptions(name, alias, output_directory, model, workers, storage)
    logger = logging.getLogger("sigray")
    logger.setLevel(logging.INFO)
    logger.handlers, logger.propagate = [_ConsoleHandler()], False
    with print_resume_hint_on_interrupt(), show_progress_bars() as report_progress:
        paths = [parse_storage_path(corpus) for corpus in corpora]
        uri = run.train_model(recipe, paths, settings, run_options, report_progress)
    print_line(f"Registered {uri}. Use it with --model models:/{name or recipe}@{alias}.")
    if out:
        print_line(f"The model is also in {out}.")


def _parse_assignment(text: str) -> tuple[str, object]:
    name, separator, value = text.partition("=")
    if not separator:
        raise UsageError(f"--set takes NAME=VALUE, not {text!r}.")
    return name.strip().replace("-", "_"), value.strip()


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_line(record.getMessage())


def runs_command(port: Annotated[int, Option(help="The port on 127.0.0.1.")] = 5000) -> None:
    """Open the MLflow UI, which shows the training runs and registered models.

    Example: sigray runs
    """
    import webbrowser

    from sigray.runtime.tracking_ui import serve_tracking_ui

    with serve_tracking_ui(port) as (url, wait_for_exit):
        print_line(f"The runs are at {url}")
        webbrowser.open(url)
        wait_for_exit()
