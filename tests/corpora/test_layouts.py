import pytest

from sigray.corpora.layouts import parse_label


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/c/full_org/original_7_12", ("cedar", "7", "")),
        ("/c/full_forg/forgeries_7_1", ("cedar", "7", "?")),
        ("/c/Bengali/009/B-S-9-G-03", ("bengali", "9", "")),
        ("/c/Hindi/011/H-S-011-F-30", ("hindi", "11", "?")),
        ("/c/NISDCC-002_002_001_6g", ("nisdcc", "2", "")),
        ("/c/NISDCC-044_002_001_6g", ("nisdcc", "2", "044")),
        ("/c/001/001_05", ("dutch", "1", "")),
        ("/c/057/07_057", ("dutch", "57", "")),
        ("/c/001_forg/0119001_02", ("dutch", "1", "0119")),
        ("/c/028_forg/02_0205028", ("dutch", "28", "0205")),
        ("/c/genuines/NFI-00105001", ("nfi", "1", "")),
        ("/c/forgeries/NFI-00301001", ("nfi", "1", "003")),
        ("/c/Dutch/TrainingSet/Offline Genuine/001_01", ("dutch", "1", "")),
        ("/c/Dutch/TrainingSet/Offline Forgeries/0119001_01", ("dutch", "1", "0119")),
        ("/c/Dutch/Reference(646)/017/01_017", ("dutch", "17", "")),
        ("/c/Dutch/Questioned(1287)/017/01_0107017", ("dutch", "17", "0107")),
        ("/c/Chinese/Ref(115)/011/01_011", ("chinese", "11", "")),
        ("/c/Genuine/40/27", ("utsig", "40", "")),
        ("/c/Forgery/Simple/11/63", ("utsig", "11", "Forgery/Simple6")),
        ("/c/00417/Genuine/scan 1", ("c", "00417", "")),
        ("/c/00417/forged/a", ("c", "00417", "?")),
        ("/c/Forgery/Opposite Hand/11/1", None),
        ("/c/holiday", None),
    ],
)
def test_parse_label_recognizes_supported_layouts(path, expected):
    assert parse_label(path) == expected
