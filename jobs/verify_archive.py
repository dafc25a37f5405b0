"""Entry point for batch verification on a Ray cluster. It accepts the arguments of `sigray batch`.

ray job submit --working-dir jobs -- python verify_archive.py s3://bank/scans \
    --claims s3://bank/claims.csv --store /shared/signers.db --out s3://bank/results
"""

import sys

from sigray.cli import main

if __name__ == "__main__":
    main(["batch", *sys.argv[1:]])
