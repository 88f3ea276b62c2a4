"""Limit libraries to one thread, as in a job: their pools would spin-wait under xdist."""

import gc
import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="passive")


def pytest_collection_finish():
    gc.freeze()
