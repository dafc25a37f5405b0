import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from sigray import Verifier
from sigray.corpora.synthetic import SyntheticWriter
from sigray.errors import StoreError
from sigray.store import serialization
from sigray.verification.enrollment import EncodedReference, build_profile


def assert_profile_is_current(verifier):
    """Compare the profile of "one", on a cache miss and on a hit, with an uncached one."""
    encoded_references = [
        EncodedReference(reference, verifier.matcher.encode_crop(reference.crop))
        for reference in verifier.store.get_references("one")
    ]
    expected = build_profile("one", encoded_references, verifier.matcher)
    for profile in verifier.profile("one"), verifier.profile(" one "):
        assert (profile.signer, profile.reference_ids) == ("one", expected.reference_ids)
        assert profile.spread == expected.spread
        assert np.array_equal(profile.features, expected.features)
        assert np.array_equal(profile.thumbnails, expected.thumbnails)


def clear_feature_cache(store):
    with closing(sqlite3.connect(store.name)) as connection, connection:
        connection.execute("DELETE FROM sigray_features")


def disable_decoding_and_inference(verifier, monkeypatch):
    monkeypatch.delattr(serialization, "deserialize_reference")
    monkeypatch.setattr(verifier.model, "run_graph", None)


def test_enrollment_caches_the_whole_profile(enrolled_verifier, monkeypatch):
    disable_decoding_and_inference(enrolled_verifier, monkeypatch)
    assert len(enrolled_verifier.profile("one").reference_ids) == 5


def test_cache_miss_fills_the_cache(enrolled_verifier, monkeypatch):
    clear_feature_cache(enrolled_verifier.store)
    assert_profile_is_current(enrolled_verifier)
    disable_decoding_and_inference(enrolled_verifier, monkeypatch)
    assert len(enrolled_verifier.profile("one").reference_ids) == 5


def test_profile_changes_with_its_references(enrolled_verifier):
    first_id, *_, last_id = enrolled_verifier.profile("one").reference_ids
    assert_profile_is_current(enrolled_verifier)
    enrolled_verifier.store.remove_references("one", [first_id])
    [added] = enrolled_verifier.enroll("one", SyntheticWriter(1).sign(6))
    assert_profile_is_current(enrolled_verifier)
    for reference_id in added.id, last_id:
        enrolled_verifier.store.remove_references("one", [reference_id])
        assert_profile_is_current(enrolled_verifier)


@pytest.mark.parametrize("uncached", ["features", "spread"])
def test_verify_works_on_a_read_only_store(enrolled_verifier, uncached):
    store, questioned = enrolled_verifier.store, SyntheticWriter(1).sign(10)
    if uncached == "spread":
        store.remove_references("one", enrolled_verifier.profile("one").reference_ids[:1])
    else:
        clear_feature_cache(store)
    # SQLite opens a file read-only if its write version (byte 18) is above 2. Unlike file
    # permissions, this also applies to root.
    content = bytearray(Path(store.name).read_bytes())
    content[18] = 3
    (read_only_path := Path(store.name).with_name("read-only.db")).write_bytes(content)
    verifier = Verifier(store=read_only_path)
    with pytest.raises(StoreError, match="readonly database"):
        verifier.store.remove_references("two")

    assert verifier.verify("one", questioned) == enrolled_verifier.verify("one", questioned)
    assert_profile_is_current(verifier)
    assert read_only_path.read_bytes() == content
