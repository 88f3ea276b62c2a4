# Only `samples` is required. README.md, beside this file, lists every setting and its default.
# Paths are relative to the project directory.
samples: config/samples.tsv

# Steps that require an unset genome file are skipped, and listed in the report.
genome:
  sizes:       # hg38.chrom.sizes, or the FASTA's .fai
  genes:       # GTF, GFF3, or BED with strands
  blacklist:   # BED
  fasta:       # the sequence, for motifs and the context of methylation calls

# cells: cells.tsv     # per-cell metadata, keyed by barcode (and sample)
# labels: celltype     # one of those columns, to score the clusters against

# atac:
#   spaces:            # each is embedded and clustered; the first is the main one
#     windows: {kind: windows, size: 500}
#     enhancers: {kind: bed, path: enhancers.bed}
#   qc:
#     min_fragments: auto    # or a number; a sample sheet column overrides it per sample
