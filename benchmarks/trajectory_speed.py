"""Terminal states and fate probabilities, against Palantir, on a simulated tree of four fates.

python benchmarks/trajectory_speed.py DIRECTORY [--cells 50000] [--peer DIRECTORY/palantir]
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_rand_score

from epiweave.simulation.lineages import simulate_lineages
from harness import CORES, ensure_peer_python, measure_command

PARENTS = [-1, 0, 0, 1, 1, 2, 2]


def compute_accuracy(result: Path, true_cells: pd.DataFrame) -> dict[str, float]:
    arrays, on_leaf = np.load(result), ~true_cells["branch"].isin(PARENTS)
    predicted_fates = arrays["fates"].argmax(axis=1)
    return {
        "seconds without start-up": float(arrays["seconds"]),
        "fates": arrays["fates"].shape[1],
        "ARI of leaves": adjusted_rand_score(
            true_cells["branch"][on_leaf], predicted_fates[on_leaf]
        ),
        "time correlation": spearmanr(true_cells["time"], arrays["times"]).statistic,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--cells", type=int, default=50_000)
    parser.add_argument("--peer", type=Path, help="Palantir's environment")
    arguments = parser.parse_args()
    directory, rows = arguments.directory, {}
    directory.mkdir(parents=True, exist_ok=True)
    peer = ensure_peer_python(arguments.peer or directory / "palantir", "palantir==1.4.5")
    coordinates, true_cells = simulate_lineages(PARENTS, arguments.cells, 0)
    np.save(directory / "coordinates.npy", coordinates)
    for name, python in (("trajectory", sys.executable), ("palantir", peer)):
        script, result = Path(__file__).with_name(f"{name}_run.py"), directory / f"{name}.npz"
        command = [python, script, directory / "coordinates.npy", result, CORES]
        rows[name] = measure_command(
            command, directory / f"{name}.log"
        )._asdict() | compute_accuracy(result, true_cells)
        print(name, rows[name], flush=True)
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
