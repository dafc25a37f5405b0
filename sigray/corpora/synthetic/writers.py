"""Synthetic signatures, forgeries and lines of handwriting."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator, default_rng

from sigray.corpora.synthetic.alphabet import Stroke, get_glyph_variants
from sigray.corpora.synthetic.strokes import interpolate_stroke, render_strokes, sample_noise
from sigray.imaging import GrayImage

_CAPITALS = list("ABCDEFGHJKLMNOPRSTVWYZ")
_VOWELS = list("aaeeio")
_CONSONANTS = list("bdfhjkllmmnnnprrssttvwyz")
_FLOURISHES: list[list[tuple[float, float]]] = [
    [(1.03, 1), (1.07, 3)],
    [(1.08, 1), (1.28, 4)],
    [(1.06, 2), (1.02, -3), (0.6, -4), (0.1, -6)],
    [(1.04, 0), (0.7, -3), (0.2, -5), (0.25, -6), (0.7, -6), (1.1, -5)],
    [(1.06, 5), (1.02, 11), (0.75, 11), (0.45, 8)],
    [(1.05, 4), (1.06, -3), (0.98, -10), (0.9, -7), (1.02, -1), (1.18, 3)],
]


@dataclass(frozen=True, eq=False)
class _Glyph:
    """One character. `is_joined` and `gap` relate it to the previous character."""

    strokes: list[Stroke]
    is_joined: bool
    gap: float


@dataclass(frozen=True, eq=False)
class _WriterStyle:
    """The parameters that all signatures of one writer have in common."""

    glyphs: list[_Glyph]
    flourish: Stroke
    """The final stroke. x is a fraction of the signature's width, and y is from the baseline."""
    slant: float
    baseline_slope: float
    smoothing: float
    width: float
    pen_width: float


@dataclass(frozen=True)
class SyntheticWriter:
    """A writer whose signatures are a deterministic function of `seed`."""

    seed: int

    def sign(self, attempt: int) -> GrayImage:
        """Return a genuine signature at 200 dpi. Each `attempt` gives a different image."""
        rng = default_rng([self.seed, 1, attempt])
        return _render_signature(_sample_style(self.seed), rng, is_slow=False)

    def forge(self, attempt: int) -> GrayImage:
        """Return a skilled forgery at 200 dpi. Each `attempt` simulates a different forger."""
        rng = default_rng([self.seed, 2, attempt])
        style = _sample_style(self.seed)
        glyphs = _perturb_glyphs(style.glyphs, rng, size_std=0.17, shape_std=0.45)
        # The forger misreads up to two short letters.
        short_indices = [
            index
            for index, glyph in enumerate(glyphs)
            if glyph.is_joined and np.ptp(glyph.strokes[0][:, 1]) < 7
        ]
        for index in rng.permutation(short_indices)[:2].tolist():
            substitute = get_glyph_variants(rng.choice(list("aenoru")))[0][0]
            scale = np.ptp(glyphs[index].strokes[0], axis=0) / np.ptp(substitute, axis=0)
            glyphs[index] = replace(glyphs[index], strokes=[substitute * scale])
        aspect = 1, 1 + rng.choice([-1, 1]) * rng.uniform(0.1, 0.25)
        for index, glyph in enumerate(glyphs):
            strokes = [stroke * aspect for stroke in glyph.strokes]
            glyphs[index] = _Glyph(strokes, glyph.is_joined and rng.random() > 0.3, glyph.gap)
        forger_style = replace(
            style,
            glyphs=glyphs,
            slant=style.slant + rng.choice([-1, 1]) * rng.uniform(0.12, 0.3),
            baseline_slope=style.baseline_slope + rng.normal(0, 0.04),
            smoothing=style.smoothing * 0.6,
            pen_width=rng.uniform(2, 2.9),
        )
        return _render_signature(forger_style, rng, is_slow=True)


def render_handwriting(text: str, height: int, seed: int) -> GrayImage:
    """Return one line of neat handwriting, cropped to its ink.

    Args:
        text: The text. A character that is not in the alphabet becomes a space.
        height: The distance from descender to ascender, in pixels.
        seed: Selects the writing style.
    """
    rng = default_rng([seed, 3])
    is_cursive, slant, x_scale = rng.random() < 0.6, rng.uniform(-0.1, 0.35), rng.uniform(0.95, 1.3)
    glyphs = []
    for previous, character in zip(f" {text}", text, strict=False):
        if variants := get_glyph_variants(character):
            is_joined = is_cursive and previous.islower() and character.islower()
            scale = x_scale, 1.1 if character.islower() else 1
            gap = 1.5 if get_glyph_variants(previous) else 6
            glyphs.append(_Glyph([stroke * scale for stroke in variants[0]], is_joined, gap))
    if not glyphs:
        return np.full((height, height), 255, np.uint8)
    strokes = _lay_out_glyphs(_perturb_glyphs(glyphs, rng, size_std=0.06, shape_std=0.16))
    shear = np.array([[1, 0], [slant, 1]])
    paths = [interpolate_stroke(stroke, 1.2) @ shear * height / 16 for stroke in strokes]
    return render_strokes(paths, np.clip(height / 22, 1.3, 3.2), rng, margin=3, is_slow=False)


def _sample_style(seed: int) -> _WriterStyle:
    rng = default_rng([seed, 0])
    word_count = rng.choice([1, 2, 3], p=[0.2, 0.55, 0.25])
    capital_scale, body_scale, extender_scale = rng.uniform((1.15, 0.75, 0.9), (1.9, 1.3, 1.5))
    x_scale, gap, speed = rng.uniform(0.8, 1.4), rng.uniform(0.8, 2.2), rng.uniform(0.1, 0.9)
    glyphs = []
    for word_index in range(word_count):
        variants = get_glyph_variants(rng.choice(_CAPITALS))
        initial = variants[rng.integers(len(variants)) if rng.random() < 0.3 else -1]
        scale = capital_scale * rng.uniform(0.85, 1.2, 2)
        strokes = [(stroke - (0, 1)) * scale for stroke in initial]
        glyphs.append(_Glyph(strokes, False, rng.uniform(0, 6)))
        letter_count = rng.integers(3, 7) + (word_count == 1) * 2
        # A middle name, and sometimes a first name, is abbreviated to its initial.
        if word_index < word_count - 1 and (word_index == 1 or rng.random() < 0.35):
            letter_count = 0
            if rng.random() < 0.6:
                glyphs.append(_Glyph(get_glyph_variants(".")[0], False, 1))
        for index in range(letter_count):
            letters = _CONSONANTS if index % 2 or rng.random() < 0.15 else _VOWELS
            # Letters flatten toward the end of a word, more so for a fast writer.
            body_height = 4 * body_scale * (1 - speed * index / letter_count)
            y_mapping = [-5, 0, 4, 10], [-6 * extender_scale, 0, body_height, 10 * extender_scale]
            strokes = [
                np.column_stack([stroke[:, 0] * x_scale, np.interp(stroke[:, 1], *y_mapping)])
                for stroke in get_glyph_variants(rng.choice(letters))[0]
            ]
            glyphs.append(_Glyph(strokes, rng.random() < (0.93 if index else 0.5), gap))
    flourish = np.array(_FLOURISHES[rng.integers(len(_FLOURISHES))])
    return _WriterStyle(
        glyphs=_perturb_glyphs(glyphs, rng, size_std=0.13, shape_std=0.4),
        flourish=flourish + rng.normal(0, (0.015, 0.7), flourish.shape),
        slant=rng.uniform(-0.15, 0.75),
        baseline_slope=rng.uniform(-0.03, 0.17),
        smoothing=1.5 + 4 * speed,
        width=rng.uniform(320, 440),
        pen_width=rng.uniform(2.1, 3.1),
    )


def _render_signature(style: _WriterStyle, rng: Generator, is_slow: bool) -> GrayImage:
    strokes = _lay_out_glyphs(_perturb_glyphs(style.glyphs, rng, size_std=0.14, shape_std=0.38))
    flourish = style.flourish + rng.normal(0, (0.02, 0.6), style.flourish.shape)
    strokes[-1] = np.vstack([strokes[-1], flourish * (strokes[-1][:, 0].max(), 1)])
    slant, slope = style.slant + rng.normal(0, 0.05), style.baseline_slope + rng.normal(0, 0.025)
    shear = [[1, slope], [slant, 1]]
    paths = [interpolate_stroke(stroke, style.smoothing) @ shear for stroke in strokes]
    width, height = np.ptp(np.concatenate(paths), axis=0)
    x_scale = np.clip(style.width * rng.normal(1, 0.05), 290, 480) / width
    # The height is capped, so a short name is stretched horizontally.
    scale = x_scale, min(x_scale, rng.uniform(150, 175) / height)
    pen_width = style.pen_width * rng.uniform(0.92, 1.08)
    return render_strokes([path * scale for path in paths], pen_width, rng, 16, is_slow)


def _perturb_glyphs(
    glyphs: list[_Glyph], rng: Generator, size_std: float, shape_std: float
) -> list[_Glyph]:
    """Randomize the width, height, slant, spacing and shape of each glyph independently."""
    perturbed = []
    for glyph in glyphs:
        transform = np.diag(np.exp(rng.normal(0, size_std, 2)))
        transform[1, 0] = rng.normal(0, size_std / 2)
        offset = 0, rng.normal(0, shape_std)
        strokes = []
        for stroke in glyph.strokes:
            # Noise is a function of arc length, so the repeated points of a corner move together.
            arc = np.cumsum(np.hypot(*np.diff(stroke, axis=0, prepend=stroke[:1]).T))
            noise = shape_std * np.column_stack([sample_noise(rng, arc, 4) for _ in range(2)])
            strokes.append(stroke @ transform + offset + noise * (1 + np.ptp(stroke) / 25))
        gap = glyph.gap + rng.normal(0, 1.5 * shape_std)
        perturbed.append(_Glyph(strokes, glyph.is_joined, gap))
    return perturbed


def _lay_out_glyphs(glyphs: list[_Glyph]) -> list[Stroke]:
    """Position glyphs on a line. Return the dots and crossbars, then the connected main strokes."""
    main_strokes: list[Stroke] = []
    extra_strokes: list[Stroke] = []
    x = 0.0
    for glyph in glyphs:
        left = (glyph.strokes[0] if glyph.is_joined else np.concatenate(glyph.strokes))[:, 0].min()
        main, *extras = (stroke + np.array([x + glyph.gap - left, 0]) for stroke in glyph.strokes)
        main_strokes.append(np.vstack([main_strokes.pop(), main]) if glyph.is_joined else main)
        extra_strokes += extras
        x = max([main[:, 0].max(), *(stroke[:, 0].max() - 1.5 for stroke in extras)])
    return extra_strokes + main_strokes
