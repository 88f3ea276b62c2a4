"""Storage of a fitted topic model in an AnnData."""

from collections.abc import Iterable
from typing import NotRequired, ReadOnly

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.embedding.joint import compute_component_weights, compute_joint_coordinates
from epiweave.embedding.topics.fitting import find_topics
from epiweave.embedding.topics.ilr import compute_ilr
from epiweave.errors import InputError
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.qc.metadata.batches import encode_batches
from epiweave.settings import IntegrationSettings, TopicsSettings


class TopicStepSettings(TopicsSettings):
    seed: ReadOnly[int]
    integration: NotRequired[ReadOnly[IntegrationSettings]]


def fit_topic_anndata(
    counts: RowBlocks, cells: pd.DataFrame, features: pd.DataFrame, settings: TopicStepSettings
) -> AnnData:
    n_topics = None if settings["n_topics"] == "auto" else settings["n_topics"]
    if n_topics and n_topics > len(cells):
        cause = f"{n_topics} topics were requested, but there are only {len(cells)} cells"
        raise InputError("Setting topics.n_topics", cause, "Lower n_topics, or set it to auto")
    result = find_topics(
        counts,
        np.random.default_rng(settings["seed"]),
        n_topics=n_topics,
        max_topics=settings["max_topics"],
        batches=encode_batches(cells, settings.get("integration")),
        shrink=settings["shrink"],
    )
    selection = {
        "tried": result.held_out.index.to_numpy(int),
        "gains": result.held_out.to_numpy(float),
    }
    return AnnData(
        obs=cells[["sample", "barcode"]],
        var=features,
        obsm={"X_topics": result.compositions, "X_topics_ilr": compute_ilr(result.compositions)},
        varm={"topics": result.topics, "topic_activation": result.activation},
        uns={"topics": {"counts": result.sizes, **selection}},
    )


def combine_topic_coordinates(
    assays: Iterable[AnnData], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return the joint `obsm` entry of ILR coordinates, if at least two assays have them."""
    coordinates = [np.asarray(data.obsm.get("X_topics_ilr", [])) for data in assays]
    coordinates = [array for array in coordinates if array.size]
    if len(coordinates) < 2:
        return {}
    return {
        "X_topics_ilr": compute_joint_coordinates(
            coordinates, compute_component_weights(coordinates, rng)
        )
    }
