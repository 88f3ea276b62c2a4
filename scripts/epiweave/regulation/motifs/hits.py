"""The peaks x motifs hit matrix.

`obs` has `gc` and `width`; `var` has `factor` and `family`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from scipy.sparse import csr_matrix, hstack

from epiweave.errors import InputError, format_examples
from epiweave.genome.intervals import mark_overlapping
from epiweave.io.bed import read_bed
from epiweave.io.motifs import Motif
from epiweave.regulation.motifs.families import assign_motif_families
from epiweave.regulation.motifs.scanning import scan_sequences
from epiweave.regulation.motifs.sequences import compute_gc_content


def find_motif_hits(
    peaks: pd.DataFrame,
    sequences: list[np.ndarray] | None,
    motifs: Sequence[Motif],
    chip: Mapping[str, Path],
    p: float,
) -> AnnData:
    """Scan `sequences` for `motifs`, and overlap `peaks` with ChIP peaks.

    `chip` maps a factor to its BED file. `motifs` are ignored if `sequences` is None.
    """
    obs = pd.DataFrame({"width": peaks["end"] - peaks["start"]})
    columns = [_mark_chip_overlaps(peaks, path) for path in chip.values()]
    if sequences is not None:
        obs["gc"] = compute_gc_content(sequences)
        if motifs:
            columns.insert(
                0, scan_sequences(sequences, [motif.probabilities for motif in motifs], p)
            )
    all_motifs = [*motifs, *(Motif(name, name, np.zeros((0, 4))) for name in chip)]
    names = make_index_unique(pd.Index([motif.name for motif in all_motifs], dtype=object))
    var = pd.DataFrame({"factor": [motif.factor for motif in all_motifs]}, names)
    hits = AnnData(hstack(columns, format="csr"), obs, var)
    hits.var["family"] = assign_motif_families(hits.X, var["factor"])
    hits.var["n_peaks"] = hits.X.getnnz(axis=0)
    hits.varm["probabilities"] = _pad_matrices([motif.probabilities for motif in all_motifs])
    return hits


def build_empty_hits(peaks: pd.DataFrame) -> AnnData:
    """Build a matrix with no motifs, for peaks without coordinates. All get width 1."""
    var = pd.DataFrame({"factor": [], "family": [], "n_peaks": []}, pd.Index([], dtype=object))
    return AnnData(csr_matrix((len(peaks), 0), dtype=bool), peaks[[]].assign(width=1), var)


def has_sequence(hits: AnnData) -> np.ndarray:
    """Return a mask of the peaks that can be scanned and matched to a background."""
    return hits.obs.notna().all(axis=1).to_numpy()


def get_gc_content(hits: AnnData) -> np.ndarray:
    """Return each peak's GC content, or zeros if no genome sequence was given."""
    return hits.obs["gc"].to_numpy() if "gc" in hits.obs else np.zeros(hits.n_obs)


def _mark_chip_overlaps(peaks: pd.DataFrame, path: Path) -> csr_matrix:
    chip_peaks = read_bed(path)
    if not (is_overlapping := mark_overlapping(peaks, chip_peaks)).any():
        cause = (
            f"none of its peaks (on {format_examples(chip_peaks['chrom'].unique())}) overlaps "
            f"a peak of the data (on {format_examples(peaks['chrom'].unique())})"
        )
        raise InputError(path, cause, "Use ChIP peaks from the same assembly")
    return csr_matrix(is_overlapping[:, None])


def _pad_matrices(matrices: list[np.ndarray]) -> np.ndarray:
    max_length = max(1, *map(len, matrices))
    padded = [np.pad(matrix, [(0, max_length - len(matrix)), (0, 0)]) for matrix in matrices]
    return np.array(padded, np.float32)
