"""Read a batch's `results.parquet` from a local or S3 output directory."""

import io

import pyarrow.parquet as pq


def read_rows(output_directory):
    content = (output_directory / "results.parquet").read_bytes()
    return pq.read_table(io.BytesIO(content)).to_pylist()


def read_verdicts(output_directory):
    """Return `(document, signer, verdict, reason)` for each row."""
    rows = read_rows(output_directory)
    return [(row["document"], row["signer"], row["verdict"], row["reason"]) for row in rows]
