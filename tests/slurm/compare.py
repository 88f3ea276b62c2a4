"""Compare the Slurm and local runs of tests/slurm/run, from their parent directory."""

from pathlib import Path

import anndata
import pandas as pd

columns = ["rule", "state", "account", "partition", "memory", "time"]
jobs = pd.read_csv("jobs.txt", sep=" ", names=columns)
print(jobs.to_string(index=False))
assert set(jobs["state"]) == {"COMPLETED"}
assert (set(jobs["account"]), set(jobs["partition"])) == ({"lab"}, {"ours"})
assert "UNLIMITED" not in set(jobs["time"])
assert jobs["memory"].nunique() > 3
assert jobs["rule"].str.contains("matrix").any()
assert not jobs["rule"].str.match("rule_(normalise|check_columns)").any()
assert Path("slurm/results/report.html").is_file()

clustered = sorted(Path("local").glob("results/*/*/clustered.h5ad"))
assert len(clustered) >= 2
for path in clustered:
    local = anndata.read_h5ad(path).obs["cluster"]
    on_slurm = anndata.read_h5ad(Path("slurm", *path.parts[1:])).obs["cluster"]
    pd.testing.assert_series_equal(local, on_slurm)
    assert local.nunique() > 1
    print(f"{path}: the same {local.nunique()} clusters of {len(local)} cells on Slurm")
