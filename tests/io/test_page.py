import pytest

from sigray.errors import UsageError
from sigray.io.page import parse_page_ranges


def test_parse_page_ranges_sorts_and_deduplicates() -> None:
    assert parse_page_ranges("1,3-5") == (1, 3, 4, 5)
    assert parse_page_ranges(" 9 , 2 - 3,3") == (2, 3, 9)


@pytest.mark.parametrize("text", ["", "0", "5-3", "1,,2", "-1", "2-", "one", "²", "9" * 5000])
def test_parse_page_ranges_rejects_invalid_syntax(text: str) -> None:
    with pytest.raises(UsageError, match="like 1,3-5"):
        parse_page_ranges(text)


def test_parse_page_ranges_rejects_a_huge_range_without_expanding_it() -> None:
    with pytest.raises(UsageError, match="at most 10,000 pages"):
        parse_page_ranges("1-999999999")
