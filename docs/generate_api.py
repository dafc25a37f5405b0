"""Write docs/api.md from the docstrings of the public classes.

python docs/generate_api.py
"""

import ast
import inspect
import re
from collections.abc import Iterator
from pathlib import Path

from sigray import Box, Result, Signature, SigrayError, Verdict, Verifier, errors
from sigray.results import Pictures, Reason
from sigray.verification.analysis import Claim
from sigray.verification.calibration import TargetErrorRates
from sigray.verification.enrollment_results import Enrollment, EnrollmentPreview, Exclusion
from sigray.verification.references import Reference

PAGE_PATH = Path(__file__).with_name("api.md")
DOCUMENTED_METHODS: dict[type, tuple[str, ...]] = {
    Verifier: ("compare", "enroll", "preview_enrollment", "verify", "detect", "profile", "check"),
    Result: ("to_dict",),
    Verdict: (),
    Reason: (),
    Signature: ("to_dict",),
    Box: (),
    Pictures: (),
    Reference: ("to_dict",),
    Enrollment: (),
    Exclusion: ("to_dict",),
    EnrollmentPreview: (),
    Claim: (),
    TargetErrorRates: (),
    SigrayError: (),
}
MAX_LINE_LENGTH = 88
INTRODUCTION = """\
# Python API reference

`python docs/generate_api.py` generates this page from the docstrings, so edit those instead.
[Call it from Python](python.md) has examples."""


def format_docstring(docstring: str) -> str:
    """Convert a Google-style docstring to Markdown, with a list for each section's entries."""
    text = re.sub(r"\n {8}", " ", docstring)
    text = re.sub(r"^ {4}(\w+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    text = re.sub(r"^([A-Z]\w+):\n", r"**\1**\n\n", text, flags=re.MULTILINE)
    return re.sub(r"^ {4}", "", text, flags=re.MULTILINE)


def format_signature(name: str, function: ast.FunctionDef) -> str:
    """Return a method's signature without `self`, with one parameter per line if it is long."""
    parameters = re.split(r", (?=\*|\w+: )", ast.unparse(function.args).removeprefix("self"))
    parameters = [parameter.replace("=", " = ", 1) for parameter in parameters if parameter]
    returns = ast.unparse(function.returns) if function.returns else "None"
    suffix = "" if returns == "None" else f" -> {returns}"
    signature = f"{name}({', '.join(parameters)}){suffix}"
    if len(signature) <= MAX_LINE_LENGTH:
        return signature
    return f"{name}(\n{''.join(f'    {parameter},\n' for parameter in parameters)}){suffix}"


def iter_class_blocks(cls: type, method_names: tuple[str, ...]) -> Iterator[str]:
    """Yield the Markdown blocks for a class: its fields or constructor, docstring and methods."""
    (definition,) = ast.parse(inspect.getsource(cls)).body
    assert isinstance(definition, ast.ClassDef)
    methods = {node.name: node for node in definition.body if isinstance(node, ast.FunctionDef)}
    declarations = [
        ast.unparse(node)
        for node in definition.body
        if isinstance(node, ast.Assign | ast.AnnAssign)
    ]
    if "__init__" in methods:
        declarations = [format_signature(cls.__name__, methods["__init__"])]
    is_exported = cls in (Box, Result, Signature, SigrayError, Verdict, Verifier)
    yield f"## {'sigray' if is_exported else cls.__module__}.{cls.__name__}"
    yield f"```text\n{'\n'.join(declarations)}\n```"
    yield format_docstring(ast.get_docstring(definition) or "")
    for name in method_names:
        yield f"### {cls.__name__}.{name}"
        yield f"```text\n{format_signature(name, methods[name])}\n```"
        yield format_docstring(ast.get_docstring(methods[name]) or "")


def format_exception_table() -> str:
    rows = [
        f"| `{name}` | `{value.reason}` | {inspect.getdoc(value)} |"
        for name, value in vars(errors).items()
        if isinstance(value, type) and issubclass(value, SigrayError) and value is not SigrayError
    ]
    return "\n".join(["| Subclass in `sigray.errors` | `reason` | Cause |", "|---|---|---|", *rows])


def render_page() -> str:
    blocks = [INTRODUCTION]
    for cls, method_names in DOCUMENTED_METHODS.items():
        blocks += iter_class_blocks(cls, method_names)
    return "\n\n".join([*blocks, format_exception_table()]) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), encoding="utf-8")
