"""Write docs/comparison.md, which compares several models with published results.

python benchmarks/comparison.py OUTPUT CORPORA --model shipped --model XCEPTION --model SIGNET

The arguments after OUTPUT are passed to `sigray evaluate`, which writes its JSON and HTML to the
directory OUTPUT. With no further arguments, the page is rendered from the JSON already there.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from sigray.evaluation.protocols.pairs import WHOLE_MODEL_CASE
from sigray.evaluation.reporting.output import JSON_FILE_NAME
from sigray.evaluation.reporting.tables import format_percent, format_percent_estimate

type JsonObject = dict[str, Any]

CORPUS_TITLES = {
    "cedar": "CEDAR",
    "bengali": "Bengali",
    "hindi": "Hindi",
    "dutch": "Dutch",
    "utsig": "UTSig",
}
PUBLISHED_EERS: dict[str, JsonObject] = {
    "Xception triplet thesis, 2021": {"cedar": 34.55, "bengali": 22.75, "dutch": 50},
    "Dey et al., SigNet, 2017": {"bengali": 13.89, "hindi": 15.36},
    "ResNet-18 from scratch, in arXiv 2611.07810": {
        "cedar": 12.77,
        "bengali": 6.23,
        "hindi": 6.88,
        "utsig": 29.81,
    },
    "DetailSemNet, 2024, quoted second-hand": {"bengali": 2.11, "hindi": 2.07},
    "SigDiffuser, arXiv 2611.07810, 2026": {
        "cedar": 6.92,
        "bengali": 1.85,
        "hindi": 3.13,
        "utsig": 23.48,
    },
}
"""The skilled EER with one reference, in percent, by system and corpus."""
RECIPE_LINKS = {
    "strokes": "models.md",
    "xception-triplet": "xception-triplet.md#the-measured-model",
    "signet-stack": "signet-stack.md#the-measured-model",
}
DISPLAYED_SETTINGS = ("backbone", "epochs", "steps", "forgery_steps", "rate", "first_cut")

PAGE_TEMPLATE = """\
# Comparison of systems

Each model is measured on the same test writers, which none of them was trained or calibrated on.
One model is used for all corpora. [Evaluate and calibrate](evaluating.md#the-protocol) gives the
protocol. The following command writes this page. Only `strokes` is shipped, so train the other
models first.

```sh
python benchmarks/comparison.py figures CORPORA {model_options}
```

{model_table}

**Each recipe's figures describe only the model listed here.** A model that has a shorter schedule
or a different backbone than its paper does not show the method at its best. The links give details.

## Equal error rates

The table gives the EER in % on unmodified scans, with 95% intervals over writers. Duplicate images
are {duplicate_handling}.

{eer_table}
{leak_section}
## Published results

This table gives the skilled EER in % with one reference. It keeps duplicate images, as the papers
do, so its values can differ slightly from those above.

{published_table}

Only the Bengali and Hindi results share a protocol with sigray's, and only DetailSemNet is known to
use the same test writers. The other columns cannot be used to rank the systems.

- Each published system trains a separate model for each corpus.
- Published CEDAR results test 5 writers at a time, and single folds range from 1.6 to 18.6. Dey et
  al. report 0 on CEDAR. That is omitted, because the scans' background alone gives the same result.
- The thesis uses one reference for each writer. Its figure is the fraction of misclassified pairs
  at its threshold, not an EER.
- DetailSemNet selects its checkpoint on its test writers.
- The stacking paper reports no EER, and [its accuracy](signet-stack.md#comparison-with-the-paper)
  measures a different task.

## Verdicts

The table gives percentages at each model's own thresholds, averaged over corpora. The remainder is
`review`.

{verdict_table}
"""
LEAK_TEMPLATE = """
These corpora have [leaks](evaluating.md#the-leak-check) among their test writers, which could lower
any of the error rates above:

{leak_table}
"""


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def index_models_by_recipe(evaluation: JsonObject) -> dict[str, JsonObject]:
    """Key the models by verifier recipe, because their own names are local paths."""
    models = {
        next(name for name in model["recipes"] if name in RECIPE_LINKS): model
        for model in evaluation["models"]
    }
    if len(models) < len(evaluation["models"]):
        sys.exit("Two models have the same recipe. Pass one model for each recipe.")
    return models


def get_scanned_metrics(model: JsonObject, reference_count: int) -> dict[str, JsonObject]:
    """Return the metrics under the condition "scanned" for each corpus with skilled forgeries."""
    return {
        metrics["corpus"]: metrics
        for metrics in model["verification"]
        if (metrics["condition"], metrics["references"]) == ("scanned", reference_count)
        and metrics["skilled"]
    }


def format_model_table(models: dict[str, JsonObject]) -> str:
    rows = []
    for recipe, model in models.items():
        settings = model["recipes"][recipe]
        summary = ", ".join(
            f"{name} {settings[name]}" for name in DISPLAYED_SETTINGS if settings.get(name)
        )
        rows.append([f"[`{recipe}`]({RECIPE_LINKS[recipe]})", model["id"], summary or "defaults"])
    return format_table(["Recipe", "Model", "Settings"], rows)


def format_eer_table(models: dict[str, JsonObject], corpus_titles: dict[str, str]) -> str:
    first_metrics = get_scanned_metrics(next(iter(models.values())), 1)
    rows = [["Writers", "", *(first_metrics[corpus]["writers"] for corpus in corpus_titles), ""]]
    for kind, reference_count in (("skilled", 1), ("skilled", 5), ("random", 1), ("random", 5)):
        for recipe, model in models.items():
            eers = {
                corpus: metrics[kind]["eer"]
                for corpus, metrics in get_scanned_metrics(model, reference_count).items()
                if metrics[kind]
            }
            if eers:
                cells = (
                    format_percent_estimate(eers[corpus]) if corpus in eers else ""
                    for corpus in corpus_titles
                )
                mean_eer = format_percent(mean(eer[0] for eer in eers.values()))
                rows.append([f"{kind.title()}, {reference_count}", f"`{recipe}`", *cells, mean_eer])
    return format_table(["Forgeries, references", "Recipe", *corpus_titles.values(), "Mean"], rows)


def format_leak_section(evaluation: JsonObject, corpus_titles: dict[str, str]) -> str:
    """Return the table of leaking traits with its introduction, or "" if nothing leaks."""
    traits: dict[str, list[str]] = {}
    for leak in evaluation["leaks"]:
        if leak["leaks"]:
            description = f"{leak['trait']} {format_percent(leak['eer'][0])}"
            traits.setdefault(leak["corpus"], []).append(description)
    rows = [
        [title, ", ".join(traits[corpus])]
        for corpus, title in corpus_titles.items()
        if corpus in traits
    ]
    leak_table = format_table(["Corpus", "Skilled EER of one trait alone, %"], rows)
    return LEAK_TEMPLATE.format(leak_table=leak_table) if rows else ""


def format_published_table(models: dict[str, JsonObject], corpus_titles: dict[str, str]) -> str:
    measured_eers: dict[str, JsonObject] = {}
    for recipe, model in models.items():
        for result in model["papers"]["pairs"]:
            suffix = "" if result["case"] == WHOLE_MODEL_CASE else f", {result['case']}"
            eers = measured_eers.setdefault(f"`{recipe}`{suffix}", {})
            eers[result["corpus"]] = format_percent_estimate(result["value"])
    rows = (
        [system, *(eers.get(corpus, "") for corpus in corpus_titles)]
        for system, eers in (measured_eers | PUBLISHED_EERS).items()
    )
    return format_table(["System", *corpus_titles.values()], rows)


def format_verdict_table(models: dict[str, JsonObject]) -> str:
    columns = {
        "Genuine, called `genuine`": ("genuine", "accepted"),
        "Genuine, rejected": ("genuine", "rejected"),
        "Skilled, called `genuine`": ("skilled", "accepted"),
        "Skilled, rejected": ("skilled", "rejected"),
    }
    rows = [
        [reference_count, f"`{recipe}`"]
        + [
            format_percent(mean(metrics[kind][outcome][0] for metrics in corpus_metrics))
            for kind, outcome in columns.values()
        ]
        for reference_count in (1, 5)
        for recipe, model in models.items()
        if (corpus_metrics := get_scanned_metrics(model, reference_count).values())
    ]
    return format_table(["References", "Recipe", *columns], rows)


def render_page(evaluation: JsonObject) -> str:
    """Return the Markdown page for the contents of an evaluation.json file."""
    models, protocol = index_models_by_recipe(evaluation), evaluation["protocol"]
    corpora = get_scanned_metrics(evaluation["models"][0], 1)
    if protocol["role"] != "test" or "pairs" not in protocol["papers"] or not corpora:
        sys.exit(
            "The page needs an evaluation with --role test, --protocol pairs, --references 1 "
            "and --condition scanned."
        )
    corpus_titles = {
        corpus: CORPUS_TITLES.get(corpus, corpus)
        for corpus in [*CORPUS_TITLES, *corpora]
        if corpus in corpora
    }
    return PAGE_TEMPLATE.format(
        model_options=" ".join(f"--model {recipe.upper()}" for recipe in models),
        model_table=format_model_table(models),
        duplicate_handling="kept" if protocol["keep_duplicates"] else "dropped",
        eer_table=format_eer_table(models, corpus_titles),
        leak_section=format_leak_section(evaluation, corpus_titles),
        published_table=format_published_table(models, corpus_titles),
        verdict_table=format_verdict_table(models),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--page", type=Path, default=Path("docs/comparison.md"))
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("evaluate_arguments", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if arguments.evaluate_arguments:
        command = [sys.executable, "-m", "sigray", "evaluate", *arguments.evaluate_arguments]
        options = ["--role", "test", "--protocol", "pairs", "--out", arguments.output_directory]
        if exit_code := subprocess.run([*command, *options]).returncode:
            sys.exit(exit_code)
    evaluation = json.loads((arguments.output_directory / JSON_FILE_NAME).read_bytes())
    arguments.page.write_text(render_page(evaluation), encoding="utf-8")


if __name__ == "__main__":
    main()
