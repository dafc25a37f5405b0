"""Each module defines `measure_section(workload) -> Metrics`."""

SECTION_NAMES = ("calls", "documents", "store", "shell", "service", "training", "batch")
