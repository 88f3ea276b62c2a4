"""Palantir at its defaults, from coordinates to fates. Cell 0 is the root."""

import sys
import time

import anndata
import numpy as np
import palantir
import pandas as pd

coordinates = np.load(sys.argv[1])
data = anndata.AnnData(obs=pd.DataFrame(index=list(map(str, range(len(coordinates))))))
data.obsm["X_pca"] = coordinates
start = time.perf_counter()
palantir.utils.run_diffusion_maps(data)
palantir.utils.determine_multiscale_space(data)
palantir.core.run_palantir(data, "0", n_jobs=int(sys.argv[3]))
np.savez(
    sys.argv[2],
    seconds=time.perf_counter() - start,
    times=data.obs["palantir_pseudotime"],
    fates=data.obsm["palantir_fate_probabilities"],
)
