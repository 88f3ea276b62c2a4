"""Dispatch to the differential test that `markers.test` selects."""

from collections.abc import Callable

import numpy as np
from anndata import AnnData

from epiweave.assays.protocol import Assay, ValueScale
from epiweave.assays.values import get_value_scale
from epiweave.differential.methods.hurdle import run_hurdle_test, run_permuted_hurdle_test
from epiweave.differential.methods.logistic import rank_by_logistic_regression
from epiweave.differential.methods.moderated_t import run_moderated_t_test
from epiweave.differential.methods.negative_binomial import run_negative_binomial_test
from epiweave.differential.methods.observed_t import run_observed_t_test
from epiweave.differential.methods.poisson import run_poisson_test
from epiweave.differential.methods.wilcoxon import run_stratified_wilcoxon_test, run_wilcoxon_test
from epiweave.differential.statistics import DifferentialResult
from epiweave.errors import InputError

Test = Callable[[AnnData, np.ndarray, int], DifferentialResult]

_SCALE_INDEPENDENT_TESTS: dict[str, Test] = {
    "stratified_wilcoxon": run_stratified_wilcoxon_test,
    "wilcoxon": run_wilcoxon_test,
    "moderated_t": run_moderated_t_test,
    "hurdle": run_hurdle_test,
    "permuted_hurdle": run_permuted_hurdle_test,
    "logistic": rank_by_logistic_regression,
}
# Supported tests per value scale.
TESTS: dict[ValueScale, dict[str, Test]] = {
    "counts": {
        "negative_binomial": run_negative_binomial_test,
        "poisson": run_poisson_test,
        **_SCALE_INDEPENDENT_TESTS,
    },
    "normalised": _SCALE_INDEPENDENT_TESTS,
    "log": _SCALE_INDEPENDENT_TESTS,
    "levels": {"observed_t": run_observed_t_test},
}


def resolve_test_name(data: AnnData, assay: Assay, test: str) -> str:
    """Resolve `test`, which may be `auto`, to a test that supports the values in `data`."""
    scale = get_value_scale(data)
    supported = list(TESTS[scale])
    if len(supported) == 1:  # the setting applies to the project's other assays
        return supported[0]
    if test not in ("auto", *supported):
        cause = f"{test!r} does not support {scale} values"
        raise InputError("Setting markers.test", cause, f"Use auto, or {' or '.join(supported)}")
    return assay.default_tests[scale] if test == "auto" else test


def compare_groups(data: AnnData, groups: np.ndarray, test: str) -> DifferentialResult:
    """Test each zero-based group against all other cells. A single group gives p = 1."""
    n_groups = int(groups.max()) + 1
    if n_groups == 1 or data.n_vars == 0:
        zeros = np.zeros((n_groups, data.n_vars), np.float32)
        return DifferentialResult(zeros, zeros, np.ones(zeros.shape))
    return TESTS[get_value_scale(data)][test](data, groups, n_groups)
