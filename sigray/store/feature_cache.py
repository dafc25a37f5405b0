"""Loading of encoded references and profiles, with their features cached in the store.

Each reference caches its features and its thumbnail under keys that identify the model. The last
reference of a signer also caches `[reference_count, spread]` for the whole profile. References are
only appended, so the set that precedes the last one can only shrink, and an unchanged
`reference_count` proves that the cached spread is current.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from sigray.errors import StoreError
from sigray.store.references import Store
from sigray.verification.enrollment import EncodedReference, build_profile
from sigray.verification.matcher import EncodedSignature, Matcher, Profile


def load_profile(store: Store, signer: str, matcher: Matcher) -> Profile:
    """Return the profile of `signer`. On a cache hit, this takes one query and no inference.

    Raises:
        UnknownSignerError: `signer` is not enrolled.
    """
    signer = store.resolve_signer_name(signer)
    signature_keys = matcher.features_cache_key, matcher.thumbnail_cache_key
    cached = store.get_cached_features(signer, [*signature_keys, matcher.spread_cache_key])
    entries = list(cached.values())
    if entries and all(key in entry for entry in entries for key in signature_keys):
        reference_count, spread = entries[-1].get(matcher.spread_cache_key, (0, 0))
        if reference_count == len(entries):
            features, thumbnails = (
                np.stack([entry[key] for entry in entries]) for key in signature_keys
            )
            return Profile(signer, tuple(cached), features, thumbnails, float(spread))
    profile = build_profile(signer, load_encoded_references(store, signer, matcher), matcher)
    save_encoded_references(store, [], matcher, profile)
    return profile


def load_encoded_references(store: Store, signer: str, matcher: Matcher) -> list[EncodedReference]:
    """Return the references of `signer` in enrollment order, encoding and caching any cache misses.

    Raises:
        UnknownSignerError: `signer` is not enrolled.
    """
    keys = matcher.features_cache_key, matcher.thumbnail_cache_key
    cached = store.get_cached_features(signer, keys)
    encoded_references, cache_misses = [], []
    for reference in store.get_references(signer):
        if len(entry := cached.get(reference.id, {})) == len(keys):
            encoded = EncodedReference(reference, EncodedSignature(entry[keys[0]], entry[keys[1]]))
        else:
            encoded = EncodedReference(reference, matcher.encode_crop(reference.crop))
            cache_misses.append(encoded)
        encoded_references.append(encoded)
    save_encoded_references(store, cache_misses, matcher)
    return encoded_references


def save_encoded_references(
    store: Store,
    encoded_references: Sequence[EncodedReference],
    matcher: Matcher,
    profile: Profile | None = None,
) -> None:
    """Cache the features of `encoded_references` and, if given, the spread of `profile`.

    A failed write is ignored, so that a read-only store can be used for verification.
    """
    features = {
        encoded.reference.id: {
            matcher.features_cache_key: encoded.signature.features,
            matcher.thumbnail_cache_key: encoded.signature.thumbnail,
        }
        for encoded in encoded_references
    }
    if profile:
        spread_entry = np.array([len(profile.reference_ids), profile.spread], np.float32)
        features.setdefault(profile.reference_ids[-1], {})[matcher.spread_cache_key] = spread_entry
    with suppress(StoreError):
        store.save_features(features)
