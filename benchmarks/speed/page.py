"""Render docs/performance.md from the metrics of every section."""

from collections.abc import Mapping

import jinja2

from benchmarks.speed.workload import Metrics

MAX_BACKGROUND_CPU_UTILIZATION = 0.15
"""The page warns about a section if other programs used more of the CPU than this at its start."""


def render_page(sections: Mapping[str, Metrics]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("benchmarks.speed", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "format_ms": lambda times, statistic="mean": f"{times[statistic] * 1000:,.0f}",
        "format_number": lambda number, decimals=0: f"{number:,.{decimals}f}",
    }
    runs = {name: metrics["run"] for name, metrics in sections.items()}
    return environment.get_template("page.md.jinja").render(
        **sections,
        runs=runs,
        contended_sections=[
            name for name, run in runs.items() if run["busy"] > MAX_BACKGROUND_CPU_UTILIZATION
        ],
        scaled_sections=[name for name, run in runs.items() if run["scale"] != 1],
    )
