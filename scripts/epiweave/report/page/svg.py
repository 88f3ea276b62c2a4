"""Rendering of figures to SVG, which dominates the report's run time."""

import base64
import io
from collections.abc import Sequence
from functools import partial

from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from epiweave.numerics.parallel import map_forked


def render_data_urls(figures: Sequence[Figure], dpi: int) -> dict[Figure, str]:
    """Render `figures` in parallel, and return each one's SVG `data:` URL."""
    return dict(zip(figures, map_forked(partial(_render_data_url, dpi), figures), strict=True))


def _render_data_url(dpi: int, figure: Figure) -> str:
    image = io.BytesIO()
    FigureCanvasSVG(figure)  # measure text with the SVG backend's font metrics
    # Run the layout engine here: savefig would draw the figure twice to do so.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(image, format="svg", dpi=dpi, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
