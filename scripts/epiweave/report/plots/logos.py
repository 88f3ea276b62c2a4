"""Sequence logos."""

from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D, BboxTransformFrom
from scipy.special import entr

from epiweave.report.plots.panels import COLOURS

BASE_COLOURS = {"A": COLOURS[2], "C": COLOURS[0], "G": COLOURS[1], "T": COLOURS[5]}
MIN_LOGO_WIDTH = 12
MIN_LETTER_BITS = 0.02


def draw_logo(axes: Axes, probabilities: np.ndarray) -> None:
    """Draw a logo with each position's height equal to its information content (0-2 bits)."""
    letters, colours = [], []
    for position, base_probabilities in enumerate(probabilities):
        baseline, information = 0.0, 2 - entr(base_probabilities).sum() / np.log(2)
        for bits, base in sorted(zip(base_probabilities * information, "ACGT", strict=True)):
            if bits > MIN_LETTER_BITS:
                transform = Affine2D().scale(0.92, bits).translate(position + 0.04, baseline)
                letters.append(_build_unit_glyph(base).transformed(transform))
                colours.append(BASE_COLOURS[base])
            baseline += bits
    axes.add_collection(PathCollection(letters, facecolors=colours, linewidths=0))
    margin = max(MIN_LOGO_WIDTH - len(probabilities), 0) / 2
    axes.set(xlim=(-margin, len(probabilities) + margin), ylim=(0, 2))
    axes.set_axis_off()


@cache
def _build_unit_glyph(base: str) -> Path:
    letter = TextPath((0, 0), base, prop=FontProperties("DejaVu Sans", weight="bold", size=10))
    return letter.transformed(BboxTransformFrom(letter.get_extents()))
