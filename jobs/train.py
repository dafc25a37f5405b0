"""Entry point for training on a Ray cluster. It accepts the arguments of `sigray train`.

ray job submit --working-dir jobs -- python train.py strokes s3://BUCKET/signatures --name mine
"""

import sys

from sigray.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
