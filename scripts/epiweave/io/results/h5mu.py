"""Reading and writing of multiome.h5mu: joint annotations, and one modality per assay."""

from collections.abc import Mapping
from pathlib import Path

import anndata
import pandas as pd
from anndata import AnnData

from epiweave.io.results.h5ad import (
    FORMAT_VERSION,
    open_result,
    read_lazy_result,
    read_result,
    to_storable,
)

_COMPRESSION = {"compression": "gzip", "compression_opts": 1, "shuffle": True}


def write_multiome(
    joint: AnnData, final_paths: Mapping[str, Path], names: pd.DataFrame, path: Path
) -> None:
    """Write `joint` and each assay's final AnnData as one MuData file.

    `names` has one column per assay, with each cell's name in that assay's `final_paths` file.
    The matrices are added one assay at a time, so that only one assay is in memory.
    """
    import mudata
    from mudata.acc import A

    def read_paired_cells(assay: str, *, matrix: bool) -> AnnData:
        data = read_result(final_paths[assay], matrix=matrix, cells=pd.Index(names[assay]))
        data.obs_names = names.index
        return data

    multiome = mudata.MuData(
        {assay: read_paired_cells(assay, matrix=False) for assay in final_paths},
        obs=joint.obs[[]],
        obsm=to_storable(dict(joint.obsm)),
        obsp=dict(joint.obsp),
        uns=to_storable({**joint.uns, "format_version": FORMAT_VERSION}),
    )
    multiome.obs = to_storable(joint.obs)  # the constructor would infer new dtypes
    # Older anndata releases cannot read nullable string arrays.
    with anndata.settings.override(allow_write_nullable_strings=False):
        mudata.write_h5mu(path, multiome)
        for assay in final_paths:
            multiome.mod[assay] = read_paired_cells(assay, matrix=True)
            matrices = [A.mod[assay].X, A.mod[assay].layers]
            mudata.write_h5mu(path, multiome, use=matrices, **_COMPRESSION)
            multiome.mod[assay] = read_paired_cells(assay, matrix=False)


def read_joint(path: Path) -> AnnData:
    """Read the top-level `obs`, `obsm`, `obsp` and `uns`, without features."""
    with open_result(path) as file:
        elements = {key: anndata.io.read_elem(file[key]) for key in ("obs", "obsm", "obsp", "uns")}
        elements["obsm"] = {k: v for k, v in elements["obsm"].items() if k not in file["mod"]}
        return AnnData(**elements)


def read_modality(
    path: Path, assay: str, *, matrix: bool = True, cells: pd.Index | None = None
) -> AnnData:
    """Read an assay's final AnnData, restricted to the paired cells."""
    return read_result(path, matrix=matrix, cells=cells, group=f"mod/{assay}")


def read_joint_trajectory(path: Path) -> AnnData:
    """Read the first modality, with its trajectory replaced by the joint trajectory."""
    joint = read_joint(path)
    data = read_modality(path, joint.uns["weights"].index[0])
    data.obs = data.obs.assign(**joint.obs.filter(["pseudotime", "branch"]))
    data.uns.pop("trajectory", None)
    data.uns |= {key: value for key, value in joint.uns.items() if key == "trajectory"}
    return data


def read_modality_counts(
    path: Path, assay: str, cells: pd.Index, features: pd.Index | None = None
) -> AnnData:
    """Read a modality with the raw counts as X, and no other matrix."""
    data, matrices = read_lazy_result(path, cells=cells, group=f"mod/{assay}")
    counts = matrices["layers/counts"]
    if features is not None:
        columns = data.var_names.get_indexer_for(features)
        data = data[:, columns].copy()
        counts = counts.map(lambda block: block[:, columns].sorted_indices(), len(columns))
    data.X = counts.load()
    return data
