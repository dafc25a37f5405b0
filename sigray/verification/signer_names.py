"""Removal of the invisible characters that make different signer names look identical."""

import regex

from sigray.verification.references import normalize_signer_name

_CONTEXTUAL_CHARACTERS = (
    r"[\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}\p{Variation_Selector}\u180e]"
)
_ALWAYS_INVISIBLE_PATTERN = regex.compile(
    rf"(?!{_CONTEXTUAL_CHARACTERS})\p{{Default_Ignorable_Code_Point}}"
)
_REPETITION_PATTERN = regex.compile(rf"({_CONTEXTUAL_CHARACTERS})\1+")
_CONTEXT_PATTERN = regex.compile(
    r"""
    (?P<visible>
        (?<=\p{ccc=Virama}) [\u200c\u200d]  # Selects the form of an Indic conjunct.
      | \u200d (?=\p{ccc=Virama})
      | (?<=[\p{jt=D}\p{jt=L}]\p{Mn}*) \u200c (?=\p{Mn}*[\p{jt=D}\p{jt=R}])  # Prevents joining.
      | (?<=\p{Han}) [\ufe00-\ufe02\U000e0100-\U000e01ef]  # Selects a variant of an ideograph.
      | (?<=\p{Mongolian}) [\u180b-\u180f]
    )
    | \p{Default_Ignorable_Code_Point}
    """,
    regex.VERBOSE,
)


def remove_invisible_characters(signer: str) -> str:
    """Return the normalized name without zero-width characters and directional marks.

    Joiners and variation selectors are kept where they change the shape of a letter.

    Raises:
        UsageError: The remaining name is invalid. See `normalize_signer_name`.
    """
    name = _REPETITION_PATTERN.sub(r"\1", _ALWAYS_INVISIBLE_PATTERN.sub("", signer))
    return normalize_signer_name(_CONTEXT_PATTERN.sub(lambda match: match["visible"] or "", name))
