# Makes scran_factors.tsv from pooling_counts.tsv.gz (genes by cells; a cell's name starts with
# its group). Run with scran 1.26: Rscript scran_factors.R
counts <- as.matrix(read.delim("pooling_counts.tsv.gz", row.names = 1))
groups <- substr(colnames(counts), 1, 1)
factors <- data.frame(
  together = scran::calculateSumFactors(counts),
  by_group = scran::calculateSumFactors(counts, clusters = groups)
)
write.table(signif(factors, 8), "scran_factors.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
