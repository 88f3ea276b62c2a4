"""Categorical colours, consistent across all plots and the explorer."""

from collections.abc import Iterable, Sequence

import pandas as pd

from epiweave.annotation.gene_signal import UNKNOWN

# Six Okabe-Ito colours and one of Tol's. Each further colour maximises the CIELAB distance to the
# others under normal vision, protanopia, deuteranopia and tritanopia.
COLOURS = [
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#DDCC66"),
    *("#662200", "#9988FF", "#77AA55", "#990044", "#664488", "#22EE99", "#004433", "#CC9999"),
    *("#775500", "#770066", "#AADDBB", "#666633", "#994466", "#5555CC", "#999933", "#CC6666"),
    *("#556688", "#EEBBEE", "#BB3333", "#7788DD", "#BBBB77", "#FFCC44", "#EE77CC", "#334499"),
    *("#770022", "#8877AA", "#99BB88", "#880055", "#FF99FF", "#448855", "#4477EE", "#DDAA44"),
]
GREY = "#c3cad1"


def get_palette_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def assign_group_colours(names: Iterable[object]) -> list[str]:
    """Assign colours by index in `names`.

    Pass all of a column's categories, so that plots of subsets use the same colours.
    """
    return [
        GREY if name == UNKNOWN else get_palette_colour(index) for index, name in enumerate(names)
    ]


def lookup_group_colours(groups: Iterable[object], names: Iterable[object]) -> list[str]:
    """Return the colour of each of `names` within `groups`, or grey if it is absent."""
    colour_by_group = dict(zip(groups, assign_group_colours(groups), strict=True))
    return [colour_by_group.get(name, GREY) for name in names]


def unify_colour_categories(cells: pd.DataFrame, samples: Sequence[str]) -> pd.DataFrame:
    """Set categories so that colours match across assays and cell type columns."""
    labels = cells.filter(["cluster_name", "marker_label", "transferred_label"])
    labels = labels.select_dtypes("category")
    cell_types = list(dict.fromkeys(name for key in labels for name in labels[key].cat.categories))
    recoded = {key: labels[key].cat.set_categories(cell_types) for key in labels}
    return cells.assign(sample=cells["sample"].cat.set_categories(samples), **recoded)
