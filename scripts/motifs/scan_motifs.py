from collections.abc import Sequence
from typing import ReadOnly, TypedDict

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.genome.feature_names import require_coordinates
from epiweave.genome.intervals import has_coordinates
from epiweave.io.bed import read_contig_sizes
from epiweave.io.motifs import load_jaspar_motifs, read_motifs
from epiweave.io.results.h5ad import read_result, read_rows, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.regulation.motifs.expression import find_expressed_factors
from epiweave.regulation.motifs.hits import build_empty_hits, find_motif_hits
from epiweave.regulation.motifs.sequences import read_peak_sequences, require_same_lengths
from epiweave.runtime.job import Job, run_job


class Settings(TypedDict):
    jaspar: ReadOnly[str | None]
    chip: ReadOnly[Sequence[str]]
    p: ReadOnly[float]
    min_expressing: ReadOnly[float]
    is_configured: ReadOnly[bool]


def main(job: Job[Settings]) -> None:
    data = read_result(job.input.final, matrix=False)
    if job.settings["is_configured"]:
        require_coordinates(data.var, "motifs")
    hits = scan_peaks(data.var, job) if has_coordinates(data.var) else build_empty_hits(data.var)
    hits.uns = add_provenance_step(
        {"provenance": data.uns["provenance"]}, "scan_motifs", job.settings
    )
    write_result(hits, job.output.hits)


def scan_peaks(peaks: pd.DataFrame, job: Job[Settings]) -> AnnData:
    settings = job.settings
    motifs = load_jaspar_motifs(settings["jaspar"]) if settings["jaspar"] else []
    motifs += [motif for path in job.input.get_paths("matrices") for motif in read_motifs(path)]
    chip = dict(zip(settings["chip"], job.input.get_paths("chip"), strict=True))
    for path in job.input.get_paths("rna"):
        rna, counts = read_result(path, matrix=False), read_rows(path, "layers/counts")
        factors = [*(motif.factor for motif in motifs), *chip]
        expressed = find_expressed_factors(factors, rna, counts, settings["min_expressing"])
        motifs = [motif for motif in motifs if motif.factor in expressed]
        chip = {factor: path for factor, path in chip.items() if factor in expressed}
    return find_motif_hits(peaks, load_peak_sequences(peaks, job), motifs, chip, settings["p"])


def load_peak_sequences(peaks: pd.DataFrame, job: Job[Settings]) -> list[np.ndarray] | None:
    if (contigs := job.input.read_optional("contigs", read_contig_sizes)) is None:
        return None
    for sizes in map(read_contig_sizes, job.input.get_paths("sizes")):
        require_same_lengths(contigs, sizes)
    return read_peak_sequences(peaks, job.input.bases, contigs)


run_job(main, snakemake)  # type: ignore[name-defined]
