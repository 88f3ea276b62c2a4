"""Lazily loaded inputs of the report. Files used by several sections are read once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ReadOnly, TypedDict

import pandas as pd
from anndata import AnnData

from epiweave.assays.protocol import Assay
from epiweave.assays.registry import ASSAYS
from epiweave.io.results.h5ad import read_annotation, read_result
from epiweave.io.results.h5mu import read_joint
from epiweave.io.results.rule_files import Files
from epiweave.io.results.tables import read_markers
from epiweave.report.plots.palette import unify_colour_categories
from epiweave.report.sections.quality import count_barcodes_by_status
from epiweave.settings import (
    AtacGeneActivitySettings,
    ContrastSettings,
    GenomeSettings,
    MarkersSettings,
)


class ReportStepSettings(TypedDict):
    """`sections` names the configured sections, and `genes` is `report.genes`."""

    assays: ReadOnly[Sequence[str]]
    sections: ReadOnly[Sequence[str]]
    sample_names: ReadOnly[Sequence[str]]
    genome: ReadOnly[GenomeSettings]
    contrasts: ReadOnly[Mapping[str, ContrastSettings]]
    markers: ReadOnly[MarkersSettings]
    genes: ReadOnly[Sequence[str]]
    loci: ReadOnly[Sequence[str]]
    gene_activity: ReadOnly[AtacGeneActivitySettings]
    gene_sets: ReadOnly[Sequence[str]]


@dataclass
class AssayResults:
    """One assay's results: the rule inputs whose names have the prefix `name`."""

    name: str
    inputs: Files
    settings: ReportStepSettings

    @property
    def definition(self) -> Assay:
        return ASSAYS[self.name]

    def list_paths(self, kind: str) -> list[Path]:
        return self.inputs.get_paths(f"{self.name}_{kind}")

    def read_table(self, kind: str) -> pd.DataFrame | None:
        return self.inputs.read_optional(f"{self.name}_{kind}", read_markers)

    @cached_property
    def data(self) -> AnnData:
        """The final AnnData, without its matrices."""
        data = read_annotation(self.list_paths("final")[0])
        data.obs = unify_colour_categories(data.obs, self.settings["sample_names"])
        return data

    @cached_property
    def qc(self) -> AnnData:
        return read_annotation(self.list_paths("qc")[0])

    @cached_property
    def status_counts(self) -> pd.DataFrame:
        return count_barcodes_by_status(self.qc, self.data)

    @cached_property
    def spaces(self) -> dict[str, AnnData]:
        return {path.parent.name: read_annotation(path) for path in self.list_paths("spaces")}

    @property
    def main_space(self) -> AnnData:
        return next(iter(self.spaces.values()))

    @cached_property
    def markers(self) -> pd.DataFrame:
        return read_markers(self.list_paths("markers")[0])

    @cached_property
    def gene_markers(self) -> pd.DataFrame | None:
        return self.read_table("gene_markers")

    @cached_property
    def expression(self) -> AnnData | None:
        return self.inputs.read_optional(f"{self.name}_summary", read_result)

    @cached_property
    def motifs(self) -> AnnData | None:
        return self.inputs.read_optional(f"{self.name}_motifs", read_result)


@dataclass
class ReportInputs:
    inputs: Files
    settings: ReportStepSettings

    @cached_property
    def assays(self) -> list[AssayResults]:
        return [AssayResults(name, self.inputs, self.settings) for name in self.settings["assays"]]

    @cached_property
    def joint(self) -> AnnData | None:
        if (joint := self.inputs.read_optional("multiome", read_joint)) is not None:
            joint.obs = unify_colour_categories(joint.obs, self.settings["sample_names"])
        return joint

    @cached_property
    def regulation(self) -> AnnData | None:
        """Downstream results of the regulatory potential models."""
        return self.inputs.read_optional("regulation_findings", read_result)
