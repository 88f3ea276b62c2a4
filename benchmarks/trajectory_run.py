"""epiweave at its defaults, from coordinates to fates and their tree. Cell 0 is the root."""

import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

from epiweave.numerics.parallel import THREADS
from epiweave.runtime.settings.validation import complete_settings
from epiweave.trajectory.tracing import infer_trajectory

threadpool_limits(1)
THREADS.set(int(sys.argv[3]))
coordinates = np.load(sys.argv[1])
settings = complete_settings({"samples": "", "trajectory": {}})["trajectory"]
start = time.perf_counter()
trajectory = infer_trajectory(
    coordinates, np.arange(len(coordinates)) == 0, {}, settings, np.random.default_rng(0)
)
np.savez(
    sys.argv[2],
    seconds=time.perf_counter() - start,
    times=trajectory.pseudotime,
    fates=trajectory.fates,
)
