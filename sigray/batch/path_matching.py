"""Match the document paths in a claims file to the files of the input directory."""

import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator

_ABSOLUTE_PATH_PATTERN = re.compile(r"(\w+:)?/")
# Match ranks, best first. A stem is a path without its extension. Adding `_SUFFIX` to a rank gives
# the rank of a match on the trailing path components only.
_FULL_PATH, _FULL_STEM, _SUFFIX = 0, 1, 2


def match_paths(
    claimed_paths: Collection[str], file_paths: Collection[str], root: str
) -> dict[str, list[str]]:
    """Return the best-matching files for each claimed path.

    Matches are tried in this order: the exact path; the path ignoring case, Unicode normalization
    and separator style; the path after a prefix that denotes `root`; the path without its
    extension; the trailing components of a path.

    Args:
        claimed_paths: Paths as written in the claims file.
        file_paths: Paths of the existing files, relative to `root`.
        root: Path or URI of the input directory.

    Returns:
        For each claimed path, all files at the best rank that has any. An empty list means no
        match, and several files mean that the claimed path is ambiguous.
    """
    existing_paths = set(file_paths)
    matches = {path: [path] for path in claimed_paths if path in existing_paths}
    normalized = {path: _normalize_path(path) for path in claimed_paths if path not in matches}
    root = _normalize_path(root)
    root_name = posixpath.basename(root)
    foreign_root = _infer_foreign_root(normalized.values(), file_paths, root_name)
    root_prefixes = f"{root}/", f"{root_name}/", foreign_root
    candidates = {
        claimed_path: [path, *(tail for head, tail in _iter_splits(path) if head in root_prefixes)]
        for claimed_path, path in normalized.items()
    }
    all_candidates = {path for paths in candidates.values() for path in paths}
    files_by_key: dict[tuple[int, str], list[str]] = {}
    for file_path in file_paths if all_candidates else ():
        for rank, variant in _iter_ranked_variants(file_path):
            if variant in all_candidates:
                files_by_key.setdefault((rank, variant), []).append(file_path)
    for claimed_path, paths in candidates.items():
        keys = [(rank, path) for rank in (_FULL_PATH, _FULL_STEM) for path in paths]
        # A path whose root prefix was removed is complete, so it never matches as a suffix.
        keys += [(rank + _SUFFIX, paths[0]) for rank in (_FULL_PATH, _FULL_STEM)]
        matches[claimed_path] = next((files_by_key[key] for key in keys if key in files_by_key), [])
    return matches


def _normalize_path(path: str) -> str:
    """Return a case-folded NFC path with forward slashes, which is equal on every platform."""
    return posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/")).casefold()


def _iter_splits(path: str) -> Iterator[tuple[str, str]]:
    """Yield `(head, tail)` for a split after each slash, from left to right."""
    return ((path[: slash.end()], path[slash.end() :]) for slash in re.finditer("/", path))


def _iter_ranked_variants(file_path: str) -> Iterator[tuple[int, str]]:
    """Yield `(rank, variant)` for each normalized path that can refer to the file."""
    path = _normalize_path(file_path)
    for rank, variant in (_FULL_PATH, path), (_FULL_STEM, posixpath.splitext(path)[0]):
        yield rank, variant
        yield from ((rank + _SUFFIX, tail) for _, tail in _iter_splits(variant))


def _infer_foreign_root(
    claimed_paths: Collection[str], file_paths: Collection[str], root_name: str
) -> str | None:
    """Return the input directory's path on the machine that wrote the claims, such as `c:/scans/`.

    The prefix that makes the most absolute paths match is selected, and a tie gives None. Allowing
    several prefixes would match same-named files from different directories to a single file.
    """
    absolute_paths = set(filter(_ABSOLUTE_PATH_PATTERN.match, claimed_paths))
    if not absolute_paths:
        return None
    full_variants = {
        variant
        for file_path in file_paths
        for rank, variant in _iter_ranked_variants(file_path)
        if rank < _SUFFIX
    }
    prefix_counts = Counter[str]()
    for path in absolute_paths:
        prefixes = [head for head, tail in _iter_splits(path) if tail in full_variants]
        if f"/{root_name}/" in path:  # If the path contains `root_name`, the prefix must end there.
            prefixes = [prefix for prefix in prefixes if prefix.endswith(f"/{root_name}/")]
        prefix_counts.update(prefixes[:1])
    top_two = prefix_counts.most_common(2)
    if not top_two or (len(top_two) == 2 and top_two[0][1] == top_two[1][1]):
        return None
    return top_two[0][0]
