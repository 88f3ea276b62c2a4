"""scanpy's standard pipeline from a 10x file to markers. Unlike ours, it scores no doublets."""

import sys

import scanpy as sc

data = sc.read_10x_h5(sys.argv[1])
data.var["mt"] = data.var_names.str.startswith("MT-")
sc.pp.calculate_qc_metrics(data, qc_vars=["mt"], percent_top=None, inplace=True)
sc.pp.filter_cells(data, min_genes=100)
sc.pp.filter_genes(data, min_cells=3)
sc.pp.normalize_total(data)
sc.pp.log1p(data)
sc.pp.highly_variable_genes(data, n_top_genes=2000)
sc.pp.pca(data)
sc.pp.neighbors(data)
sc.tl.umap(data)
sc.tl.leiden(data, flavor="igraph", n_iterations=2)
sc.tl.rank_genes_groups(data, "leiden", method="wilcoxon")
data.obs["leiden"].to_csv(sys.argv[2], sep="\t")
