"""The report's content types, and their rendering to one HTML page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from epiweave import __version__
from epiweave.paths import RESOURCES
from epiweave.report.formatting import format_number
from epiweave.report.page.svg import render_data_urls

ASSETS = RESOURCES / "report"
# Concatenated into one JavaScript module, in this order.
SCRIPTS = ["elements", "saving", "tables", "codes", "map", "legend", "tracks", "panel", "explorer"]
PIXELS_PER_INCH = 96
MAX_PAGE_BYTES = 24_500_000
# Rasterised scatter plots use the first resolution that keeps the page within MAX_PAGE_BYTES.
RASTER_DPI_CHOICES = [200, 120, 72]


@dataclass
class Plot:
    figure: Figure
    caption: str
    kind: ClassVar[str] = "plot"

    @property
    def size(self) -> list[int]:
        return [round(inches * PIXELS_PER_INCH) for inches in self.figure.get_size_inches()]


@dataclass
class Table:
    """A table. `colours` has one colour per row; `bars` names 0-1 columns drawn as bars."""

    table: pd.DataFrame
    caption: str = ""
    colours: Sequence[str] = ()
    bars: Sequence[str] = ()
    kind: ClassVar[str] = "table"

    @property
    def columns(self) -> list[tuple[str, bool]]:
        """Each column's name, and whether the column is numeric."""
        return [(str(name), values.dtype.kind in "iuf") for name, values in self.table.items()]

    @property
    def rows(self) -> list[list[str]]:
        missing = ["NA" * is_numeric for _, is_numeric in self.columns]
        rows = self.table.astype(object).to_numpy()
        return [list(map(_format_table_cell, row, missing, strict=True)) for row in rows]


@dataclass
class Text:
    text: str
    kind: ClassVar[str] = "text"


@dataclass
class Explorer:
    """An interactive scatter plot. `content` is the JSON input of explorer.js."""

    content: dict[str, Any]
    caption: str
    kind: ClassVar[str] = "explorer"


@dataclass
class Section:
    """A titled group of elements.

    A `collapsed` section expands on click. `methods` is added to the chapter's methods paragraph.
    """

    title: str
    elements: list[Element] = field(default_factory=list)
    collapsed: bool = False
    methods: str = ""
    kind: ClassVar[str] = "section"

    def iter_descendants(self) -> Iterator[Element]:
        """Yield this section and all nested elements, in document order."""
        yield self
        for element in self.elements:
            yield from element.iter_descendants() if isinstance(element, Section) else [element]


Element = Plot | Table | Text | Explorer | Section


@dataclass
class Summary:
    """The report's header. Each of `findings` has a sentence, then side-by-side tables."""

    findings: list[Section] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def render_report(summary: Summary, chapters: list[Section]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    script = "\n".join((ASSETS / f"{name}.js").read_text(encoding="utf-8") for name in SCRIPTS)
    fields = {"summary": summary, "chapters": chapters, "script": script, "version": __version__}
    elements = (element for chapter in chapters for element in chapter.iter_descendants())
    figures = [element.figure for element in elements if isinstance(element, Plot)]
    for dpi in RASTER_DPI_CHOICES:
        data_urls = render_data_urls(figures, dpi)
        page = environment.get_template("report.html").render(fields, data_urls=data_urls)
        if len(page) <= MAX_PAGE_BYTES:
            break
    return page


def _format_table_cell(value: object, missing_text: str) -> str:
    if pd.isna(value):
        return missing_text
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    return format_number(value)
