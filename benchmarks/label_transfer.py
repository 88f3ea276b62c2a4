"""Label transfer from RNA to ATAC in SNARE-seq cortex, with the pairing hidden.

python benchmarks/label_transfer.py DATA DIRECTORY, where DATA holds the public sets
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

from epiweave.io.matrices.reader import read_matrix
from epiweave.io.results.h5ad import read_result
from epiweave.numerics.sparse import log_normalise
from harness import create_project, run_workflow


def build_unpaired_reference(directory: Path, labels: pd.Series) -> AnnData:
    """Return the RNA cells, shuffled and renamed."""
    data = read_matrix(directory / "rna/matrix.mtx.gz", "mtx")
    order = np.random.default_rng(0).permutation(data.n_obs)
    cells = pd.DataFrame({"label": labels[data.obs_names[order]].to_numpy()}).rename(str)
    return AnnData(data.X[order], cells, data.var)


def predict_knn_labels(reference: AnnData, activity: AnnData) -> dict[str, np.ndarray]:
    """Classify on scaled log values of shared genes, and on the reference's first 30 PCs."""
    genes = reference.var_names.intersection(activity.var_names)
    reference_values, query_values = (
        scale(
            log_normalise(dataset.X)[:, dataset.var_names.get_indexer(genes)]
            .toarray()
            .astype(float)
        )
        for dataset in (reference, activity)
    )
    pca = PCA(30, random_state=0).fit(reference_values)
    spaces = {
        "genes": (reference_values, query_values),
        "components": (pca.transform(reference_values), pca.transform(query_values)),
    }
    return {
        f"{k} nearest on {name}": KNeighborsClassifier(k, metric="cosine")
        .fit(train, reference.obs["label"].to_numpy(str))
        .predict(test)
        for name, (train, test) in spaces.items()
        for k in (1, 30)
    }


def main(data: Path, directory: Path) -> None:
    cortex = data / "multiome/snareseq_cortex"
    labels = pd.read_csv(cortex / "cells.tsv", sep="\t", index_col=0)["label"]
    project = create_project(
        directory,
        [{"sample": "cortex", "assay": "atac", "path": cortex / "atac"}],
        genome={"genes": data / "genome/mm10_genes.bed"},
        atac={"qc": {"filter_cells": False}},
        annotation={"reference": {"from": "reference.h5ad", "labels": "label"}},
    )
    reference = build_unpaired_reference(cortex, labels)
    reference.write_h5ad(project / "reference.h5ad")
    run_workflow(project, "results/atac/annotation/transferred.h5ad")

    transferred = read_result(project / "results/atac/annotation/transferred.h5ad").obs
    activity = read_result(project / "results/atac/gene_activity/counts.h5ad")[
        transferred.index
    ].copy()
    truth, predicted = (
        labels[activity.obs["barcode"]].to_numpy(),
        transferred["transferred_label"].to_numpy(),
    )
    predictions = {
        "epiweave, unknown counted as wrong": predicted,
        **predict_knn_labels(reference, activity),
        "the largest class": labels.mode()[0],
    }
    for name, prediction in predictions.items():
        print(f"{(truth == prediction).mean():.3f}  {name}")
    is_labelled = predicted != "unknown"
    accuracy = (truth == predicted)[is_labelled].mean()
    print(f"epiweave labels {is_labelled.mean():.3f} of the cells, with accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
