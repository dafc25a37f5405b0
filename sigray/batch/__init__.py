"""Verify a directory of documents and write result tables and an HTML report.

`runner.run_batch` calls the stages in order: `listing` and `claims` read the inputs, `planning`
joins them into tasks, `execution` runs the tasks and the copy search, and `tables` and `report`
write the files that `output` then moves to the output directory.
"""

from sigray.batch.runner import BatchSummary, run_batch

__all__ = ["BatchSummary", "run_batch"]
