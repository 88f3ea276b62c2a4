"""Run pychromvar's background sampling and deviations in a separate environment."""

import sys
import time

import numpy as np
import pychromvar
from anndata import AnnData
from threadpoolctl import threadpool_limits

inputs = np.load(sys.argv[1])
data = AnnData(inputs["counts"].astype(np.float32))
data.var["gc_bias"] = inputs["gc"]
data.varm["motif_match"] = inputs["hits"].astype(np.uint8)
data.uns["motif_name"] = list(map(str, range(inputs["hits"].shape[1])))

# Spinning threads would count as CPU time.
threadpool_limits(1)
start = time.process_time()
pychromvar.get_bg_peaks(data)
backgrounds_end = time.process_time()
np.save(sys.argv[2], pychromvar.compute_deviations(data, n_jobs=1).X)
print(f"backgrounds {backgrounds_end - start:.1f} s", end=", ")
print(f"deviations {time.process_time() - backgrounds_end:.1f} s")
