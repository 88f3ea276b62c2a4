"""The trajectory of paired cells, on their joint embedding."""

import numpy as np
from anndata import AnnData

from epiweave.errors import InputError
from epiweave.io.results.provenance import add_provenance_step
from epiweave.settings import TrajectorySettings
from epiweave.trajectory.annotation import add_paga_layout, annotate_trajectory
from epiweave.trajectory.endpoints import select_cells, select_trajectory_cells


def add_joint_trajectory(
    joint: AnnData, settings: TrajectorySettings, labels: str | None, rng: np.random.Generator
) -> None:
    """Store the trajectory in `joint`, if its root and terminal states select paired cells."""
    if not _can_infer_trajectory(joint, settings):
        return
    trajectory, removed = annotate_trajectory(joint, settings, labels, rng)
    trajectory = add_paga_layout(trajectory, joint, settings["paga_groups"], rng)
    joint.obs = joint.obs.join(trajectory.obs)
    joint.obsm.update(trajectory.obsm)
    joint.uns = add_provenance_step(joint.uns | trajectory.uns, "trajectory", settings, removed)


def _can_infer_trajectory(joint: AnnData, settings: TrajectorySettings) -> bool:
    """Return whether the root and terminal states select paired cells.

    If they do not and `trajectory.assays` is set, raise InputError.
    """
    try:
        cells = joint.obs[select_trajectory_cells(joint.obs, settings["keep"])]
        for selector in (settings["root"], *settings["terminal_states"].values()):
            select_cells(cells, selector, "trajectory")
    except InputError:
        if settings["assays"]:
            raise
        return False
    return True
