"""The local model (LITE): expression as an increasing function of regulatory potential."""

from dataclasses import dataclass

import numpy as np

from epiweave.regulation.potential.accessibility import Accessibility
from epiweave.regulation.potential.coupling import Coupling
from epiweave.regulation.potential.fitting import Prior
from epiweave.regulation.potential.loci import Loci

# Each parameter's prior mean and standard deviation. All but the first two are logarithms.
_PRIORS = {
    "level": (0, 3),
    "curvature": (0.5, 0.5),
    "response": (0, 0.8),
    "promoter_weight": (0, 0.7),
    "upstream_weight": (0, 0.7),
    "downstream_weight": (0, 0.7),
    "upstream_decay": (np.log(15_000), 1.2),
    "downstream_decay": (np.log(15_000), 1.2),
    "coupling": (np.log(0.3), 1),
}
PARAMETERS = list(_PRIORS)
PRIOR = Prior(*np.array(list(_PRIORS.values())).T)
# Indices into the parameter vector. The peak parameters are the weights and the decays.
WEIGHTS, DECAYS, PEAK_PARAMETERS, COUPLING = slice(3, 6), slice(6, 8), slice(3, 8), 8
# The terms that sum to the potential. The remaining terms are derivatives.
_ZONES = slice(3)


@dataclass(frozen=True)
class Potential:
    """Regulatory potential of a block of genes.

    `accessibility` is genes x peaks x pools, and `means` is its mean over cells. `zones` is a genes
    x (promoter, upstream, downstream) x peaks mask.
    """

    accessibility: np.ndarray
    means: np.ndarray
    zones: np.ndarray
    distances: np.ndarray

    @classmethod
    def from_loci(
        cls, loci: Loci, accessibility: Accessibility, n_cells: np.ndarray, promoter_radius: int
    ) -> Potential:
        distances, values = np.abs(loci.distances), accessibility.predict_peaks(loci.peaks)
        zones = [
            distances <= promoter_radius,
            loci.distances < -promoter_radius,
            loci.distances > promoter_radius,
        ]
        zone_masks = np.stack(zones, axis=1) & (loci.peaks >= 0)[:, None]
        return cls(values, values @ n_cells / n_cells.sum(), zone_masks, distances)

    def __call__(self, rows: np.ndarray, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log rates and their Jacobian, in the layout of `Model`."""
        terms = self._compute_terms(rows, parameters)
        flat_terms = terms.reshape(len(rows), -1, terms.shape[3])
        sums = (flat_terms @ self.accessibility[rows]).reshape(*terms.shape[:3], -1)
        means = (flat_terms @ self.means[rows, :, None]).reshape(*terms.shape[:3], 1)
        potential, mean = sums[:, :, _ZONES].sum(axis=2), means[:, :, _ZONES].sum(axis=2)
        log_potential = np.log(potential / mean)
        level, curvature, response = _unpack_curve_parameters(parameters)
        powers = np.exp(curvature * log_potential)
        log_fold_change = response * (powers - 1) / curvature
        jacobian = np.zeros((*parameters.shape, log_potential.shape[2]))
        jacobian[:, :, 0], jacobian[:, :, 2] = 1, log_fold_change
        jacobian[:, :, 1] = (response * powers * log_potential - log_fold_change) / curvature
        jacobian[:, :, PEAK_PARAMETERS] = sums / potential[:, :, None] - means / mean[:, :, None]
        jacobian[:, :, PEAK_PARAMETERS] *= (response * powers)[:, :, None]
        return level + log_fold_change, jacobian

    def compute_coupling_penalty(
        self, coupling: Coupling, rows: np.ndarray, parameters: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Penalise within-pool slopes not proportional to each peak's fraction of the potential."""
        terms = self._compute_terms(rows, parameters) * self.means[rows, None, None]
        terms /= terms[:, :, _ZONES].sum(axis=(2, 3), keepdims=True)
        fractions = terms[:, :, _ZONES].sum(axis=2)
        scale = np.exp(parameters[..., [COUPLING]]) * coupling.precisions[rows]
        jacobian = np.zeros((*parameters.shape, fractions.shape[2]))
        jacobian[:, :, PEAK_PARAMETERS] = terms - fractions[:, :, None] * terms.sum(
            axis=3, keepdims=True
        )
        jacobian[:, :, COUPLING] = fractions
        return scale * fractions - coupling.scores[rows], jacobian * scale[:, :, None]

    def compute_peak_weights(self, parameters: np.ndarray) -> np.ndarray:
        """Map genes x parameters to genes x peaks weights, scaled to a mean potential of 1."""
        terms = self._compute_terms(np.arange(len(parameters)), parameters[:, None])
        weights = terms[:, 0, _ZONES].sum(axis=1)
        return weights / (weights * self.means).sum(axis=1, keepdims=True)

    def _compute_terms(self, rows: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Return the peak weights per zone, then their derivatives by the two log decays."""
        scaled_distances = self.distances[rows, None, None] * np.exp(-parameters[..., DECAYS, None])
        weights = self.zones[rows, None] * np.exp(parameters[..., WEIGHTS, None])
        weights[:, :, 1:] *= np.exp2(-np.minimum(scaled_distances, 200))  # avoids underflow
        return np.concatenate([weights, weights[:, :, 1:] * scaled_distances * np.log(2)], axis=2)


def _unpack_curve_parameters(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unpack the Box-Cox curve, a power law at curvature 0 and an exponential at 1."""
    level, curvature, log_response = (parameters[..., [index]] for index in range(3))
    return level, np.where(np.abs(curvature) < 1e-4, 1e-4, curvature), np.exp(log_response)
