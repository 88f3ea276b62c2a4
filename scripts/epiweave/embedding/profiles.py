"""A normalised matrix with the metadata needed to embed any subset of its cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NotRequired, ReadOnly

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.protocol import Assay
from epiweave.embedding.covariates import build_design_matrix
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.qc.metadata.batches import (
    are_comparable_within_batches,
    count_groups_by_batch,
    encode_batches,
    get_batch_group_codes,
    get_batch_labels,
)
from epiweave.qc.metadata.column_types import require_unambiguous_covariates
from epiweave.qc.metadata.columns import find_column
from epiweave.settings import EmbeddingSettings, IntegrationSettings

# With missing values, depth does not bias the components, and in fewer cells the depth slope is
# confounded with cell type by chance.
MIN_DEPTH_REGRESSION_CELLS = 50


class ProfileSettings(EmbeddingSettings):
    integration: NotRequired[ReadOnly[IntegrationSettings]]


@dataclass(frozen=True)
class Profiles:
    """With `missing_values`, an entry that `matrix` does not store is missing, not zero.

    `batches` holds each cell's batch code, and `integration` names the batch correction method.
    `batch_groups` holds the code of each cell's group of batches; different groups are not
    integrated.
    """

    matrix: csr_matrix
    log_depth: np.ndarray
    covariates: pd.DataFrame
    method: str = "pca"
    remove_depth: bool = True
    missing_values: bool = False
    log_expression: bool = False
    batches: np.ndarray | None = None
    integration: str | None = None
    batch_groups: np.ndarray | None = None

    @classmethod
    def from_anndata(
        cls,
        data: AnnData,
        assay: Assay,
        settings: ProfileSettings,
        batch_groups: Sequence[Sequence[str]] = (),
    ) -> Profiles:
        """Build profiles from a normalised matrix, whose `uns["missing_values"]` describes X."""
        require_unambiguous_covariates(settings["covariates"], data.obs.columns, data.uns)
        covariate_columns = [
            find_column(name, data.obs.columns, "embedding.covariates")
            for name in settings["covariates"]
        ]
        missing_values = bool(data.uns.get("missing_values", False))
        has_too_few_cells = missing_values and data.n_obs < MIN_DEPTH_REGRESSION_CELLS
        integration = settings.get("integration")
        group_codes = None
        if integration and batch_groups:
            names = get_batch_labels(data.obs, integration["batch"])
            group_codes = get_batch_group_codes(names, batch_groups)
        return cls(
            data.X,
            np.log1p(data.obs["depth"].to_numpy(float)),
            data.obs[covariate_columns],
            settings["method"],
            settings["remove_depth"] and not has_too_few_cells,
            missing_values,
            assay.embeds_log_expression,
            encode_batches(data.obs, integration) if integration else None,
            integration["method"] if integration else None,
            group_codes,
        )

    def select_cells(self, rows: np.ndarray) -> Profiles:
        return self._replace_rows(self.matrix[rows], rows)

    def load_cells(self, matrix: RowBlocks, rows: np.ndarray) -> Profiles:
        """Load `rows` from `matrix`, for profiles that were created without their matrix."""
        return self._replace_rows(matrix[rows].load(), rows)

    def _replace_rows(self, matrix: csr_matrix, rows: np.ndarray) -> Profiles:
        return replace(
            self,
            matrix=matrix,
            log_depth=self.log_depth[rows],
            covariates=self.covariates.iloc[rows],
            batches=None if self.batches is None else pd.factorize(self.batches[rows])[0],
            batch_groups=None if self.batch_groups is None else self.batch_groups[rows],
        )

    @property
    def n_batches(self) -> int:
        return 1 if self.batches is None else int(self.batches.max()) + 1

    def stratify_by_batch(self, groups: np.ndarray) -> np.ndarray:
        if self.batches is None:
            return groups
        return pd.factorize(groups * self.n_batches + self.batches)[0]

    def build_nuisance_design(self, in_first: np.ndarray) -> np.ndarray:
        """Build the nuisance design matrix for a comparison of two sets of cells.

        Batch terms are omitted if the sets are confounded with batch; otherwise a batch-specific
        cell type could never be confirmed.
        """
        terms = [self.build_depth_design(), build_design_matrix(self.covariates)]
        if (
            self.batches is not None
            and are_comparable_within_batches(count_groups_by_batch(in_first, self.batches)).all()
        ):
            levels = np.eye(self.n_batches)[self.batches]
            terms.append(levels - levels.mean(axis=0))
        return np.column_stack(terms)

    def build_depth_design(self) -> np.ndarray:
        """Build linear and quadratic terms of log depth, whose effect is non-linear."""
        centred = self.log_depth - self.log_depth.mean()
        terms = pd.DataFrame({"linear": centred, "square": centred**2})
        return build_design_matrix(terms if self.remove_depth else terms[[]])
