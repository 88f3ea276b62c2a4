"""Reading of the feature spaces that a BED file or gene annotation defines."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from epiweave.genome.contigs import Contigs
from epiweave.genome.feature_names import make_names_unique
from epiweave.genome.feature_space import FeatureSpace
from epiweave.genome.genes import build_gene_bodies, build_tss_windows
from epiweave.genome.intervals import COORDINATES, name_by_position
from epiweave.io.bed import read_bed

log = logging.getLogger(__name__)


def read_feature_space(space: FeatureSpace, source: Path, contigs: Contigs) -> pd.DataFrame:
    """Return named intervals on `contigs`. `source` is a BED, or the output of `save_genes`."""
    if space["kind"] == "genes":
        features = build_gene_bodies(load_genes(source), space["upstream"])
    elif space["kind"] == "promoters":
        features = build_tss_windows(load_genes(source), space["upstream"], space["downstream"])
    elif space["kind"] == "peaks" and source.stat().st_size == 0:
        return name_by_position(contigs.build_intervals(*np.empty((3, 0), np.int64)))
    else:
        features = name_by_position(read_bed(source)[COORDINATES])
        features.index = make_names_unique(features.index)
    contigs.require_shared_contig(features["chrom"], source)
    contig = contigs.find_column_indices(features["chrom"])
    log.info("%d of %d features are on unknown contigs", (contig < 0).sum(), len(contig))
    return features.assign(chrom=pd.Categorical.from_codes(contig, contigs.names))[contig >= 0]


def save_genes(genes: pd.DataFrame, path: Path) -> None:
    genes.to_parquet(path)


def load_genes(path: Path) -> pd.DataFrame:
    return pd.read_parquet(path)
