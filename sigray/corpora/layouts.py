"""Labels from file paths, for the directory layouts of the supported corpora."""

import re
from collections.abc import Callable
from typing import NamedTuple

NO_FORGER = ""
"""The `forger_id` of a genuine signature."""
UNKNOWN_FORGER = "?"
"""The `forger_id` of a forgery in a corpus that does not identify its forgers."""


class Label(NamedTuple):
    """Whose signature an image shows, and who forged it."""

    corpus: str
    """The name of a public corpus, or of the directory that contains a user's signers."""
    writer: str
    forger_id: str


def _parse_user_layout(corpus: str, writer: str, kind: str) -> Label:
    return Label(corpus, writer, NO_FORGER if kind.lower() == "genuine" else UNKNOWN_FORGER)


def _make_label(corpus: str, writer_number: str, forger_id: str | None = None) -> Label:
    return Label(corpus, str(int(writer_number)), forger_id or NO_FORGER)


def _parse_cedar(kind: str, writer: str) -> Label:
    return _make_label("cedar", writer, None if kind.lower() == "original" else UNKNOWN_FORGER)


def _parse_bhsig260(script: str, writer: str, kind: str) -> Label:
    corpus = "bengali" if script.upper() == "B" else "hindi"
    return _make_label(corpus, writer, None if kind.upper() == "G" else UNKNOWN_FORGER)


def _parse_sigcomp2009(corpus: str, author: str, writer: str) -> Label:
    return _make_label(corpus.lower(), writer, None if author == writer else author)


def _parse_sigcomp2011(corpus: str, forger_id: str | None, writer: str) -> Label:
    return _make_label(corpus.lower(), writer, forger_id)


def _parse_repackaged_dutch(writer: str, forger_id: str | None = None) -> Label:
    return _make_label("dutch", writer, forger_id)


def _parse_utsig(kind: str, writer: str, number: str) -> Label:
    # The last digit of `number` is the attempt, and the digits before it identify the forger.
    return _make_label("utsig", writer, None if kind.lower() == "genuine" else kind + number[:-1])


_LAYOUTS: dict[str, Callable[..., Label]] = {
    r"([^/]*)/([^/]+)/(genuine|forged)/[^/]+": _parse_user_layout,
    r"/(original|forgeries)_(\d+)_\d+": _parse_cedar,
    r"/([BH])-S-(\d+)-([GF])-\d+": _parse_bhsig260,
    r"/(NISDCC)-(\d+)_(\d+)_\d+_6g": _parse_sigcomp2009,
    r"/(NFI)-(\d{3})\d\d(\d{3})": _parse_sigcomp2009,
    r"/(Dutch|Chinese)/.*/Offline (?:Genuine|Forgeries)/(\d{4})?(\d{3})_\d+": _parse_sigcomp2011,
    r"/(Dutch|Chinese)/(?:Ref|Questioned)[^/]*/\d+/\d+_(\d{4})?(\d{3})": _parse_sigcomp2011,
    r"/(\d{3})/(?:\1_\d+|\d+_\1)": _parse_repackaged_dutch,
    r"/(\d{3})_forg/(?:\d+_)?(\d{4})\1(?:_\d+)?": _parse_repackaged_dutch,
    # UTSig's "Opposite Hand" forgeries are written by the genuine writer, so they are excluded.
    r"/(Genuine|Forgery/Simple|Forgery/Skilled)/(\d+)/(\d+)": _parse_utsig,
}


def _parse_svc2004(task: str, writer: str, number: str) -> Label:
    return _make_label(f"svc2004-task{task}", writer, UNKNOWN_FORGER if int(number) > 20 else None)


def _parse_mobisig(kind: str, writer: str, author: str) -> Label:
    return _make_label("mobisig", writer, None if kind.upper() == "GEN" else author)


_TRAJECTORY_LAYOUTS: dict[str, Callable[..., Label]] = {
    r"/Task([12])/U(\d+)S(\d+)": _parse_svc2004,
    r"/SIGN_(GEN|FOR)_USER(\d+)_USER(\d+)_\d+": _parse_mobisig,
}


def parse_trajectory_label(path: str) -> Label | None:
    """Return the label of a pen trajectory file, as `parse_label` does for an image."""
    return parse_label(path, _TRAJECTORY_LAYOUTS)


def parse_label(path: str, layouts: dict[str, Callable[..., Label]] = _LAYOUTS) -> Label | None:
    """Return the label of an absolute POSIX path without extension, or None if no layout fits."""
    for pattern, parse in layouts.items():
        if match := re.search(pattern + "$", path, re.IGNORECASE):
            return parse(*match.groups())
    return None
