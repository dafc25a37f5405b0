"""Seeded synthetic writers, and synthetic letters, cheques and cards with their signatures."""

from sigray.corpora.synthetic.canvas import AnnotatedPage, Font, PageCanvas
from sigray.corpora.synthetic.forms import TextRenderer, render_card, render_cheque
from sigray.corpora.synthetic.letters import render_letter
from sigray.corpora.synthetic.writers import SyntheticWriter, render_handwriting

__all__ = [
    "AnnotatedPage",
    "Font",
    "PageCanvas",
    "SyntheticWriter",
    "TextRenderer",
    "render_card",
    "render_cheque",
    "render_handwriting",
    "render_letter",
]
