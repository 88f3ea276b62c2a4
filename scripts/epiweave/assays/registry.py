"""The supported assays. Rules, rule scripts, `runtime` and `report` look them up here."""

from collections.abc import Iterable, Mapping

from epiweave.assays.atac.assay import AtacAssay
from epiweave.assays.methylation.assay import MethylationAssay
from epiweave.assays.protocol import Analysis, Assay
from epiweave.assays.rna.assay import RnaAssay

ASSAYS: Mapping[str, Assay] = {
    assay.name: assay for assay in (AtacAssay(), RnaAssay(), MethylationAssay())
}


def select_assays(names: Iterable[str], analysis: Analysis) -> list[str]:
    """Return the `names` of the assays that `analysis` applies to."""
    return [name for name in names if analysis in ASSAYS[name].analyses]
