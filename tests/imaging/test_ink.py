from sigray.corpora.synthetic import SyntheticWriter
from sigray.imaging import extract_ink


def test_extract_ink_removes_speckle_noise():
    image = SyntheticWriter(3).sign(0).copy()
    image[2, 5::40] = 0
    assert extract_ink(image)[:5].sum() == 0
