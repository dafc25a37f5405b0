import pytest

from sigray import Verifier
from sigray.corpora.synthetic import SyntheticWriter
from sigray.errors import UnknownSignerError, UsageError
from sigray.store import references
from sigray.verification.signer_names import remove_invisible_characters

PERSIAN_NAME = "علی\u200cپور"


@pytest.mark.parametrize("character", "\u200b\u200c\u200d\u200e\u202e\u2060\ufeff\xad\ufe0f\u3164")
def test_invisible_character_is_removed(character):
    assert remove_invisible_characters(f"{character} Zoe{character}\u0308 {character}") == "Zoë"
    with pytest.raises(UsageError, match="empty"):
        remove_invisible_characters(character)


@pytest.mark.parametrize(
    "name", [PERSIAN_NAME, "क्\u200dष", "क्\u200cष", "র\u200d্য", "രാമന്\u200d", "葛\U000e0100城"]
)
def test_character_that_changes_a_glyph_is_kept(name):
    assert remove_invisible_characters(name) == name


def test_redundant_persian_joiners_are_removed():
    assert remove_invisible_characters("\u200fعلی\u200c\u200b\u200cپو\u200cر\u200c") == PERSIAN_NAME


def test_names_that_look_identical_are_one_signer(tmp_path):
    verifier, writer = Verifier(store=tmp_path / "signers.db"), SyntheticWriter(1)
    assert verifier.enroll("a\u200bda", writer.sign(0))
    assert not verifier.enroll("ada", writer.sign(0))
    assert [signer.name for signer in verifier.store.list_signers()] == ["ada"]
    assert verifier.verify("ada\ufeff", writer.sign(1)).signer == "ada"


def test_stored_name_with_invisible_character_remains_accessible(tmp_path, monkeypatch):
    verifier, stored_name = Verifier(store=tmp_path / "signers.db"), "a\u200bda"
    with monkeypatch.context() as patch:  # Version 0.1.0 stored these characters.
        patch.setattr(references, "remove_invisible_characters", str)
        (reference,) = verifier.enroll(stored_name, SyntheticWriter(1).sign(0))
    verifier.enroll("ada", SyntheticWriter(2).sign(0))
    assert verifier.profile(stored_name).reference_ids == (reference.id,)
    assert verifier.store.remove_references(stored_name) == 1
    with pytest.raises(UnknownSignerError):  # A repeated removal must not delete "ada".
        verifier.store.remove_references(stored_name)
