"""Seeded random choices of fonts, text and distractors."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.paperwork.canvas import FONT_FILES
from benchmarks.paperwork.corpora import Corpora
from benchmarks.paperwork.masks import Mask, read_mask

NAMES = "Helen Marsh", "Tobias Renner", "Priya Nair", "Luc Favreau", "Ana Duarte", "Owen Blake"
COMPANIES = "Bellweather", "Harlow & Finch", "Castellane", "Northgate Mills", "Valmont"
SENTENCES = (
    "The supplier shall deliver the goods listed in the schedule within thirty days.",
    "Either party may terminate this agreement by written notice to the other.",
    "Please return one copy to our office and keep the other for your records.",
    "Invoices are payable on receipt, and interest accrues at 4% a year thereafter.",
    "We confirm that the account was reviewed and that no balance is outstanding.",
    "Any amendment takes effect only after both parties have approved it in writing.",
    "The tenant is responsible for utilities, insurance and minor repairs.",
)


class Assets:
    """One sample's random source. `key` seeds it, so that no sample depends on another."""

    def __init__(self, corpora: Corpora, font_directory: Path, key: str) -> None:
        self.corpora, self.font_directory = corpora, font_directory
        self.rng = np.random.default_rng(zlib.crc32(f"{corpora.role}/{key}".encode()))

    def choose_item[Item](self, items: Sequence[Item]) -> Item:
        return items[self.choose_integer(0, len(items))]

    def choose_integer(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high))

    def choose_font(self, style: str) -> Path:
        return self.font_directory / self.choose_item(FONT_FILES[style])

    def choose_distractor(self, prefix: str) -> Path:
        return self.choose_item(self.corpora.list_distractors(prefix))

    def choose_handwriting(self) -> Mask:
        source = self.choose_item(["dhsd", "dhsd", "prescriptions"])
        return read_mask(self.choose_distractor(f"handwriting/{source}"))

    def choose_date(self) -> str:
        parts = [self.choose_integer(*limits) for limits in ((1, 29), (1, 13), (2015, 2027))]
        return self.choose_item("/.-").join(map(str, parts))
