"""Methods text for the steps common to all assays, from the recorded settings."""

from collections.abc import Iterator, Sequence
from typing import NotRequired, ReadOnly, TypedDict

import pandas as pd
from anndata import AnnData

from epiweave.assays.protocol import Assay, StepRecords
from epiweave.embedding.profiles import ProfileSettings
from epiweave.io.results.provenance import parse_step_settings
from epiweave.qc.cell_calling import list_sample_records
from epiweave.report.formatting import format_count, format_list, format_number
from epiweave.settings import ClusteringSettings, MarkersSettings

GENE_ACTIVITY_METHODS = (
    "Gene activity was counted over each gene body and {upstream:,} bp upstream."
)
TEST_DESCRIPTIONS = {
    "poisson": "a quasi-Poisson test stratified by depth",
    "negative_binomial": "a negative binomial exact test (Anders and Huber 2010)",
    "stratified_wilcoxon": "a Wilcoxon rank-sum test stratified by depth",
    "wilcoxon": "a Wilcoxon rank-sum test",
    "moderated_t": "a moderated t test (Smyth 2004)",
    "hurdle": "a hurdle likelihood-ratio test (McDavid et al. 2013)",
    "permuted_hurdle": "a hurdle test (McDavid et al. 2013) calibrated by permutation",
    "observed_t": "a t test on the cells that cover each feature",
    "deseq2": "PyDESeq2 (Muzellec et al. 2023) on pseudobulk sums per replicate",
    "pseudobulk_t": "a moderated t test (Smyth 2004) on pseudobulk means per replicate",
}
_EMBEDDINGS = {
    "pca": "principal component analysis",
    "lsi": "latent semantic indexing",
    "spectral": "spectral embedding of cosine similarities (Zhang et al. 2024)",
}
_INTEGRATIONS = {
    "harmony": "Harmony (Korsunsky et al. 2019)",
    "bbknn": "BBKNN (Polański et al. 2020)",
}
_CLUSTERINGS = {
    "consensus": "iterative consensus clustering (following Tasic et al. 2018) over {n_runs} "
    "subsamples, with splits confirmed on held-out features",
    "core": "the most stable of {core[n_resolutions]} cuts of a Ward tree (Senabouth et al. 2019)",
    "leiden": "the Leiden algorithm (Traag et al. 2019)",
    "louvain": "the Louvain algorithm (Blondel et al. 2008)",
    "kmeans": "k-means",
    "ward": "Ward's method",
}


class ClusterStepRecord(TypedDict):
    clustering: ReadOnly[ClusteringSettings]
    drop: NotRequired[ReadOnly[Sequence[int]]]
    seed: ReadOnly[int]


class EmbedStepRecord(ProfileSettings):
    batch_groups: NotRequired[ReadOnly[Sequence[Sequence[str]]]]


def generate_methods_sentences(assay: Assay, data: AnnData, n_features: int) -> Iterator[str]:
    """Yield an assay's methods sentences. `n_features` is the size of the clustered space."""
    steps = parse_step_settings(data.uns)
    yield from _describe_qc(data, steps["qc"])
    yield from assay.describe_features(steps, n_features)
    yield from _describe_embedding(data, steps["embed"])
    yield describe_clustering(data, steps["cluster"])
    yield from assay.describe_final_features(steps, data.n_vars)
    yield _describe_marker_test(steps["markers"], "integration" in steps["embed"])


def describe_clustering(data: AnnData, step: ClusterStepRecord) -> str:
    settings = step["clustering"]
    method_text = _CLUSTERINGS[settings["method"]].format_map(settings)
    if (trials := data.uns.get("clusters", {}).get("search")) is not None:
        labels = settings["search"]["labels"]
        score = f"agreement with {labels}" if labels else "silhouette"
        method_text += f", with the best of {len(trials)} parameter combinations by {score}"
    elif settings["n_clusters"]:
        method_text += f", with a target of {settings['n_clusters']} clusters"
    elif settings["method"] in ("leiden", "louvain"):
        method_text += (
            f" at resolution {settings['resolution']:g} on {settings['n_neighbours']} neighbours"
        )
    if settings["method"] == "consensus" and settings["start_from"]:
        method_text += f", starting from {settings['start_from']}"
    cluster_text = format_count(data.obs["cluster"].nunique(), "cluster")
    dropped = f", after excluding cluster {format_list(step['drop'])}" if step.get("drop") else ""
    return (
        f"Cells were clustered by {method_text}, giving {cluster_text}{dropped} (seed "
        f"{step['seed']})."
    )


def _describe_qc(data: AnnData, qc: StepRecords) -> Iterator[str]:
    thresholds = pd.concat(sample["limits"] for sample in list_sample_records(data))
    thresholds = thresholds.reindex(columns=["reason", "value", "automatic"]).dropna(subset="value")
    by_reason = thresholds.groupby("reason", sort=False, observed=True)["value"]
    criteria = [_describe_threshold(str(reason), values) for reason, values in by_reason]
    if criteria:
        automatic_text = ", with automatic thresholds estimated per sample" * bool(
            thresholds["automatic"].any()
        )
        yield f"Barcodes were removed for {format_list(criteria)}{automatic_text}."
    if (thresholds["reason"] == "doublet").any():
        yield (
            "Doublets were scored against simulated doublets, following Scrublet (Wolock et al. "
            "2019)."
        )
    for column, values in (qc["keep"] | qc.get("subset", {})).items():
        yield f"Only cells with {column} {format_list(values, 'or')} were used."
    samples = format_count(data.obs["sample"].nunique(), "sample")
    yield f"In total, {data.n_obs:,} cells from {samples} were analysed."


def _describe_threshold(reason: str, values: pd.Series) -> str:
    bounds = dict.fromkeys(map(format_number, (values.min(), values.max())))
    return (
        f"{'a high doublet score' if reason == 'doublet' else reason} "
        f"(threshold {' to '.join(bounds)})"
    )


def _describe_embedding(data: AnnData, settings: EmbedStepRecord) -> Iterator[str]:
    removed = ["depth"] * settings["remove_depth"] + list(settings["covariates"])
    regression_text = f", with {format_list(removed)} regressed out" if removed else ""
    yield (
        f"Cells were embedded in {data.obsm['X_embedding'].shape[1]} dimensions by "
        f"{_EMBEDDINGS[settings['method']]}{regression_text}, and visualised by UMAP (McInnes et "
        f"al. 2018) in scanpy (Wolf et al. 2018) with {settings['n_neighbours']} neighbours."
    )
    if (landmark_count := data.uns.get("landmark_count", data.n_obs)) < data.n_obs + len(
        data.uns.get("left_out", [])
    ):
        yield (
            f"Components and clusters were fitted on {landmark_count:,} randomly sampled "
            "landmark cells, and the remaining cells were projected."
        )
    if "X_unintegrated" in data.obsm:
        batches = settings["integration"]
        yield (
            f"Batches of {batches['batch']} were aligned on mutual nearest neighbours (Haghverdi "
            f"et al. 2018) and then integrated by {_INTEGRATIONS[batches['method']]}."
        )
        if len(settings.get("batch_groups", [])) > 1:
            yield "Batches with no cell type in common were kept separate."


def _describe_marker_test(settings: MarkersSettings, by_batch: bool) -> str:
    if settings["test"] == "logistic":
        return "Markers were the largest coefficients of a multinomial logistic regression."
    return (
        f"Each cluster was compared with all other cells{' within batches' * by_batch} by "
        f"{TEST_DESCRIPTIONS[settings['test']]}. Markers had a false discovery rate (Benjamini "
        f"and Hochberg 1995) under {settings['max_adjusted_p']:g} and a log2 effect of at least "
        f"{settings['min_effect']:g}."
    )
