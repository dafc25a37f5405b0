from pathlib import Path

import pytest

from sigray.corpora.duplicates import DuplicateKind, find_duplicates
from sigray.corpora.samples import Sample
from sigray.corpora.splits import Split

TRAIN = Sample(Path("train"), "corpus", "a", "", Split.TRAIN)
TEST, TEST_REPEAT, UNIQUE = (Sample(Path(name), "corpus", "b", "", Split.TEST) for name in "xyz")
DIGESTS = {TRAIN: "same", TEST: "same", TEST_REPEAT: "same", UNIQUE: "other"}


@pytest.mark.parametrize(
    ("protect_held_out", "expected"),
    [
        (
            True,
            [(TRAIN, DuplicateKind.SPLIT_LEAK, TEST), (TEST_REPEAT, DuplicateKind.REPEAT, TEST)],
        ),
        (
            False,
            [
                (TRAIN, DuplicateKind.LABEL_CONFLICT, TEST),
                (TEST, DuplicateKind.LABEL_CONFLICT, TRAIN),
                (TEST_REPEAT, DuplicateKind.LABEL_CONFLICT, TRAIN),
            ],
        ),
    ],
)
def test_find_duplicates_across_splits(protect_held_out, expected):
    assert list(find_duplicates(DIGESTS, protect_held_out)) == expected
