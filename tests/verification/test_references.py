import subprocess
import sys

import numpy as np
import pytest

from sigray.errors import UsageError
from sigray.imaging import Box, Crop
from sigray.verification.references import compute_reference_id, normalize_signer_name


def test_reference_id_depends_only_on_signer_and_pixels():
    pixels, box = np.arange(6, dtype=np.uint8).reshape(2, 3), Box(0, 0, 1, 1)
    expected_id = "5e0663f8df51979c"  # Stores and results contain ids, so this must never change.
    assert compute_reference_id("ada", Crop(pixels, box)) == expected_id
    assert compute_reference_id(" ada", Crop(np.asfortranarray(pixels), box)) == expected_id
    for signer, image in ("Ada", pixels), ("ada", pixels + 1), ("ada", pixels.reshape(3, 2)):
        assert compute_reference_id(signer, Crop(image, box)) != expected_id


def test_signer_name_is_stripped_and_unicode_normalized():
    assert normalize_signer_name("  Zoe\u0308  Li\n") == "Zo\u00eb  Li"
    assert normalize_signer_name("Example\N{NO-BREAK SPACE}Ltd") == "Example Ltd"


@pytest.mark.parametrize("name", ["00417", "../O'Neil; 100%", "علی\u200cپور", "x" * 200])
def test_valid_signer_name_is_unchanged(name):
    assert normalize_signer_name(name) == name


@pytest.mark.parametrize("text", ["", " \t", "x" * 201, "a\nb", "a\0", "\x1b[2J", "\udcff"])
def test_invalid_signer_name_is_rejected(text):
    with pytest.raises(UsageError):
        normalize_signer_name(text)


def test_creating_a_verifier_does_not_import_sqlalchemy():
    script = "import sys, sigray; sigray.Verifier(); print('sqlalchemy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
