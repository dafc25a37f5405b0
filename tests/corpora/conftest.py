import shutil

import pytest


@pytest.fixture
def corpus(synthetic_corpus, tmp_path):
    """A copy of `synthetic_corpus` that the test may modify."""
    return shutil.copytree(synthetic_corpus, tmp_path / "mine")
