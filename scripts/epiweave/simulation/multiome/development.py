"""Simulation of cells on a branching lineage, and of their gene programme activities."""

import numpy as np
import pandas as pd
from scipy.special import expit

from epiweave.simulation.barcodes import generate_barcodes

ROOT = "progenitor"
PARENTS = {
    "fate A": ROOT,
    "intermediate": ROOT,
    "fate B": "intermediate",
    "fate C": "intermediate",
}
# The transcription factor activated on entry to each stage. A late programme without a motif
# follows it.
FACTORS = {
    ROOT: "REST",
    "fate A": "SRF",
    "intermediate": "EBF1",
    "fate B": "HNF1A",
    "fate C": "RFX1",
}
STAGES = list(FACTORS)
STRESS = "stress"
PROGRAMMES = [*FACTORS.values(), *(f"late {stage}" for stage in STAGES), STRESS]


def trace_lineage(stage: str) -> list[str]:
    return [*trace_lineage(PARENTS[stage]), stage] if stage in PARENTS else [stage]


def simulate_developing_cells(
    n_cells: int, rng: np.random.Generator, time_skew: float = 1
) -> pd.DataFrame:
    """Simulate each cell's stage (`planted`) and `time`, which increases by 1 per stage.

    Time within a stage is Beta(`time_skew`, 1): above 1, cells accumulate at the stage's end.
    """
    stages = rng.choice(STAGES, n_cells)
    entry_times = pd.Series(stages).map(lambda stage: len(trace_lineage(stage)) - 1).to_numpy()
    columns = {"planted": stages, "time": entry_times + rng.beta(time_skew, 1, n_cells)}
    return pd.DataFrame(columns, generate_barcodes(n_cells, rng))


def simulate_programme_activities(cells: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Return cells by programmes, in [0, 1]. A stage's factor stays active in its descendants."""
    time, activities = cells["time"].to_numpy(), {STRESS: rng.beta(1, 3, len(cells))}
    for stage, factor in FACTORS.items():
        has_reached = cells["planted"].isin(
            [descendant for descendant in STAGES if stage in trace_lineage(descendant)]
        )
        progress = np.where(has_reached, time - (len(trace_lineage(stage)) - 1), -np.inf)
        decay = expit(8 * (1.4 - progress))
        activities[factor] = decay if stage == ROOT else expit(10 * (progress - 0.2))
        activities[f"late {stage}"] = expit(10 * (progress - 0.65)) * decay
    return pd.DataFrame(activities, cells.index)[PROGRAMMES]
