"""Bibliography for the methods text."""

REFERENCES = {
    "Anders and Huber 2010": "Differential expression analysis for sequence count data. "
    "Genome Biology 11, R106",
    "Baran et al. 2019": "MetaCell: analysis of single-cell RNA-seq data using K-nn graph "
    "partitions. Genome Biology 20, 206",
    "Benjamini and Hochberg 1995": "Controlling the false discovery rate: a practical and "
    "powerful approach to multiple testing. Journal of the Royal Statistical Society B 57, 289",
    "Blondel et al. 2008": "Fast unfolding of communities in large networks. "
    "Journal of Statistical Mechanics, P10008",
    "Haghverdi et al. 2018": "Batch effects in single-cell RNA-sequencing data are corrected by "
    "matching mutual nearest neighbors. Nature Biotechnology 36, 421",
    "Korsunsky et al. 2019": "Fast, sensitive and accurate integration of single-cell data with "
    "Harmony. Nature Methods 16, 1289",
    "Kremer et al. 2024": "Analyzing single-cell bisulfite sequencing data with MethSCAn. "
    "Nature Methods, doi:10.1038/s41592-024-02347-x",
    "Lun et al. 2016": "Pooling across cells to normalize single-cell RNA sequencing data with "
    "many zero counts. Genome Biology 17, 75",
    "Lynch et al. 2022": "MIRA: joint regulatory modeling of multimodal expression and chromatin "
    "accessibility in single cells. Nature Methods 19, 1097",
    "McDavid et al. 2013": "Data exploration, quality control and testing in single-cell "
    "qPCR-based gene expression experiments. Bioinformatics 29, 461",
    "McInnes et al. 2018": "UMAP: uniform manifold approximation and projection for dimension "
    "reduction. arXiv:1802.03426",
    "Miao and Kim 2024": "Uniform quantification of single-nucleus ATAC-seq data with "
    "Paired-Insertion Counting (PIC) and a model-based insertion rate estimator. "
    "Nature Methods 21, 32",
    "Mölder et al. 2021": "Sustainable data analysis with Snakemake. F1000Research 10, 33",
    "Muzellec et al. 2023": "PyDESeq2: a python package for bulk RNA-seq differential expression "
    "analysis. Bioinformatics 39, btad547",
    "Polański et al. 2020": "BBKNN: fast batch alignment of single cell transcriptomes. "
    "Bioinformatics 36, 964",
    "Rauluseviciute et al. 2024": "JASPAR 2024: 20th anniversary of the open-access database of "
    "transcription factor binding profiles. Nucleic Acids Research 52, D174",
    "Schep et al. 2017": "chromVAR: inferring transcription-factor-associated accessibility from "
    "single-cell epigenomic data. Nature Methods 14, 975",
    "Senabouth et al. 2019": "ascend: R package for analysis of single-cell RNA-seq data. "
    "GigaScience, doi:10.1093/gigascience/giz087",
    "Setty et al. 2019": "Characterization of cell fate probabilities in single-cell data with "
    "Palantir. Nature Biotechnology 37, 451",
    "Smyth 2004": "Linear models and empirical Bayes methods for assessing differential "
    "expression in microarray experiments. Statistical Applications in Genetics and Molecular "
    "Biology 3, 3",
    "Stuart et al. 2021": "Single-cell chromatin state analysis with Signac. "
    "Nature Methods 18, 1333",
    "Tasic et al. 2018": "Shared and distinct transcriptomic cell types across neocortical "
    "areas. Nature 563, 72",
    "Traag et al. 2019": "From Louvain to Leiden: guaranteeing well-connected communities. "
    "Scientific Reports 9, 5233",
    "Wolf et al. 2018": "SCANPY: large-scale single-cell gene expression data analysis. "
    "Genome Biology 19, 15",
    "Wolf et al. 2019": "PAGA: graph abstraction reconciles clustering with trajectory inference "
    "through a topology preserving map of single cells. Genome Biology 20, 59",
    "Wolock et al. 2019": "Scrublet: computational identification of cell doublets in "
    "single-cell transcriptomic data. Cell Systems 8, 281",
    "Zhang et al. 2008": "Model-based analysis of ChIP-Seq (MACS). Genome Biology 9, R137",
    "Zhang et al. 2024": "A fast, scalable and versatile tool for analysis of single-cell omics "
    "data. Nature Methods 21, 217",
}


def list_cited_references(text: str) -> list[str]:
    return [f"{key}. {paper}." for key, paper in REFERENCES.items() if key in text]
