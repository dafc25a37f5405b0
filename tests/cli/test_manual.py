"""Tests of the examples in the README, docs/ and `--help`, and of the links between pages."""

import csv
import glob
import re
import runpy
import shlex
import shutil
from pathlib import Path

import openpyxl
import pytest
import typer

from sigray.cli import app
from sigray.cli.demo_data import write_demo_data

REPOSITORY_ROOT = Path(__file__).parents[2]
PAGE_PATHS = [
    REPOSITORY_ROOT / "README.md",
    REPOSITORY_ROOT / "benchmarks/README.md",
    *sorted((REPOSITORY_ROOT / "docs").glob("*.md")),
]
ROOT_COMMAND = typer.main.get_command(app)
COMMANDS_BY_JOB_SCRIPT = {"train.py": "train", "verify_archive.py": "batch"}
# Other tests run these commands, because they are slow, need a corpus or never exit.
PARSE_ONLY_COMMANDS = {"demo", "serve", "runs", "train", "evaluate", "calibrate"}
# The demo's first two documents, which are both claimed for account-01.
GENUINE_DOCUMENT, FORGED_DOCUMENT = "letters/01.pdf", "cheques/02.jpg"


def parametrize_pages(page_paths=PAGE_PATHS):
    page_ids = [str(path.relative_to(REPOSITORY_ROOT)) for path in page_paths]
    return pytest.mark.parametrize("page_path", page_paths, ids=page_ids)


def read_code_blocks(page_path, language):
    return re.findall(rf"```{language}\n(.*?)```", page_path.read_text("utf-8"), re.DOTALL)


def read_prose(page_path):
    return re.sub(r"```.*?```", "", page_path.read_text("utf-8"), flags=re.DOTALL)


def read_commands(page_path):
    lines = "".join(read_code_blocks(page_path, "sh")).replace("\\\n", " ").splitlines()
    return [argv for line in lines if (argv := shlex.split(line, comments=True))]


def is_runnable(argv):
    needs_other_resources = any(":/" in argument or argument == "my-model" for argument in argv)
    return argv[0] == "sigray" and argv[1] not in PARSE_ONLY_COMMANDS and not needs_other_resources


def has_runnable_examples(page_path):
    return any(map(is_runnable, read_commands(page_path))) or read_code_blocks(page_path, "python")


def resolve_subcommand(arguments):
    """Return the subcommand that `arguments` start with, and the remaining arguments."""
    command = ROOT_COMMAND
    while arguments and hasattr(command, "commands") and not arguments[0].startswith("-"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command, list(arguments)


def parse_arguments(arguments):
    command, remaining_arguments = resolve_subcommand(arguments)
    return command.make_context("sigray", remaining_arguments).params


def iter_command_paths(command=ROOT_COMMAND, command_path=()):
    yield command_path
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_command_paths(subcommand, (*command_path, name))


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    """The demo's files, reduced to one signer and two documents, plus claims.md's loans.xlsx."""
    directory = tmp_path_factory.mktemp("demo")
    ground_truth = write_demo_data(directory)
    assert ground_truth[GENUINE_DOCUMENT, "account-01"] == "genuine"
    assert ground_truth[FORGED_DOCUMENT, "account-01"] == "forged"
    for signer_directory in sorted((directory / "cards").iterdir())[1:]:
        shutil.rmtree(signer_directory)
    documents = GENUINE_DOCUMENT, FORGED_DOCUMENT
    for path in (directory / "archive").glob("*/*"):
        if path.relative_to(directory / "archive").as_posix() not in documents:
            path.unlink()
    claim_rows = "".join(f"{document},account-01\n" for document in documents)
    (directory / "claims.csv").write_text(f"document,signer\n{claim_rows}")
    workbook = openpyxl.Workbook()
    workbook.active.append(["Scan", "Borrower", "Witness"])
    for document in documents:
        workbook.active.append([document, "account-01"])
    workbook.save(directory / "loans.xlsx")
    return directory


@pytest.fixture
def run_example(run_cli, demo_directory, tmp_path):
    """A function that runs a command in a copy of the demo directory and checks its verdicts."""
    shutil.copytree(demo_directory, tmp_path, dirs_exist_ok=True)

    def run_command(argv):
        arguments = [
            expanded_argument
            for argument in argv[1:]
            for expanded_argument in glob.glob(argument) or [argument]  # noqa: PTH207
        ]
        exit_code, stdout, stderr = run_cli(*arguments)
        # Every `compare` and `verify` example has a genuine signature, so it must exit with 0.
        assert (exit_code, stderr) == (0, ""), (argv, stdout)
        assert stdout, argv
        if argv[1] == "batch":
            lines = (tmp_path / "results/results.csv").read_text("utf-8-sig").splitlines()
            verdicts = {row["document"]: row["verdict"] for row in csv.DictReader(lines)}
            assert verdicts[GENUINE_DOCUMENT] == "genuine"
            assert verdicts[FORGED_DOCUMENT] in ("suspect", "review")

    return run_command


@parametrize_pages(list(filter(has_runnable_examples, PAGE_PATHS)))
def test_examples_give_expected_verdicts(page_path, run_example, run_cli):
    if page_path.name == "claims.md":  # This page assumes the enrollment in archives.md.
        run_cli("enroll", "--from", "cards")
    for argv in filter(is_runnable, read_commands(page_path)):
        run_example(argv)
    namespace = {}
    for code in read_code_blocks(page_path, "python"):
        exec(code, namespace)
        assert namespace.pop("result").verdict == "genuine", code


@parametrize_pages()
def test_examples_use_existing_commands_and_options(page_path):
    for argv in read_commands(page_path):
        if argv[0] == "sigray":
            parse_arguments(argv[1:])
        elif argv[:3] == ["ray", "job", "submit"]:
            _, script, *arguments = argv[argv.index("--") + 1 :]
            assert (REPOSITORY_ROOT / argv[argv.index("--working-dir") + 1] / script).is_file()
            parse_arguments([COMMANDS_BY_JOB_SCRIPT[script], *arguments])
        elif argv[0] == "python" and argv[1].endswith(".py"):
            assert (REPOSITORY_ROOT / argv[1]).is_file()
        elif argv[0] == "make":
            assert f"\n{argv[1]}:" in (REPOSITORY_ROOT / "Makefile").read_text()
    for inline_command in re.findall(r"`sigray ([^`]+)`", read_prose(page_path)):
        command, arguments = resolve_subcommand(inline_command.split())
        known_options = {"--help", *(name for option in command.params for name in option.opts)}
        used_options = {argument for argument in arguments if argument.startswith("--")}
        assert used_options <= known_options, inline_command


def test_training_examples_use_existing_recipes_and_settings(run_cli, monkeypatch):
    recipe_names = set()
    monkeypatch.setattr("sigray.training.run.train_model", lambda name, *_: recipe_names.add(name))
    for page_path in PAGE_PATHS:
        for argv in read_commands(page_path):
            if argv[:2] == ["sigray", "train"]:
                exit_code, _, stderr = run_cli(*argv[1:])
                assert (exit_code, stderr) == (0, ""), argv
    assert recipe_names == {"strokes", "detector", "xception-triplet", "signet-stack"}


def test_every_help_text_has_a_working_example(run_example, run_cli):
    examples = []
    for command_path in iter_command_paths():
        # The pattern rejects an example that wraps onto a second line, which could not be pasted.
        help_text = run_cli(*command_path, "--help").stdout
        (line,) = re.findall(r"^ +Example: (.*)\n\n", help_text, re.MULTILINE)
        argv = shlex.split(line)
        assert argv[: len(command_path) + 1] == ["sigray", *command_path]
        parse_arguments(argv[1:])
        examples.append(argv)
    run_cli("enroll", "--from", "cards")  # The help text of `batch` says to do this first.
    for argv in sorted(filter(is_runnable, examples), key=lambda argv: "remove" in argv):
        run_example(argv)


@parametrize_pages()
def test_links_resolve(page_path):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page_path)):
        file_name, _, anchor = link.partition("#")
        target_path = page_path.parent / (file_name or page_path.name)
        assert target_path.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", read_prose(target_path).lower(), re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}
            assert anchor in anchors, link


@parametrize_pages()
def test_mentioned_source_paths_exist(page_path):
    for path in re.findall(r"[ `]((?:sigray|tests|benchmarks)/[\w/.]+)", read_prose(page_path)):
        assert (REPOSITORY_ROOT / path).exists(), path


def test_api_reference_matches_docstrings():
    expected_page = runpy.run_path(REPOSITORY_ROOT / "docs/generate_api.py")["render_page"]()
    actual_page = (REPOSITORY_ROOT / "docs/api.md").read_text("utf-8")
    assert actual_page == expected_page, "Run `python docs/generate_api.py`."
