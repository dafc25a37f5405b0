from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from sigray.corpora.samples import Sample
from sigray.corpora.splits import Split
from sigray.corpora.triplets import Triplets, build_triplet_groups


def build_groups(writer_count, genuine_count, forged_count):
    samples = [
        Sample(Path(), "corpus", str(writer), forger_id, Split.TRAIN)
        for writer in range(writer_count)
        for forger_id in [""] * genuine_count + ["?"] * forged_count
    ]
    return build_triplet_groups(samples)


def list_epoch(triplets):
    return [tuple(row) for rows in triplets.iter_epoch() for row in rows.tolist()]


@pytest.mark.parametrize(
    ("writer_count", "forged_count", "expected"), [(43, 24, 284_832), (79, 30, 654_120)]
)
def test_triplet_counts_match_thesis(writer_count, forged_count, expected):
    triplets = Triplets(build_groups(writer_count, 24, forged_count))
    rows = np.concatenate(list(triplets.iter_epoch()))
    assert len(rows) == len(np.unique(rows @ [1, 10**4, 10**8])) == expected


def test_split_ranges_partition_each_writers_triplets():
    groups = build_groups(2, 4, 3)
    first, second = (
        list_epoch(Triplets(groups, split_range, run_length=5))
        for split_range in ((0, 2 / 3), (2 / 3, 1))
    )
    assert (len(first), len(second)) == (24, 12)
    assert sorted(first + second) == [
        (*pair, negative)
        for start in (0, 7)
        for pair in combinations(range(start, start + 4), 2)
        for negative in range(start + 4, start + 7)
    ]


def test_each_epoch_reshuffles_the_same_triplets():
    triplets = Triplets(build_groups(3, 4, 3), (0, 2 / 3), run_length=5)
    first, second = triplets.get_rows(0, 72).reshape(2, 36, 3).tolist()
    assert first != second
    assert sorted(first) == sorted(second)
    assert triplets.get_rows(33, 41).tolist() == (first + second)[33:41]


def test_writer_without_forgeries_uses_impostors_as_negatives():
    negatives = [sorted(group.forged) for group in build_groups(3, 2, 0)]
    assert negatives == [[2, 3, 4, 5], [0, 1, 4, 5], [0, 1, 2, 3]]
    assert build_groups(1, 2, 0) == []
