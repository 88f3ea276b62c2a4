# The demo: simulated cells at five stages of a lineage. For your own data, start from
# `epiweave init DIRECTORY`. README.md, beside this file, lists every setting.
demo: true
samples: config/samples.tsv
cells: demo/cells.tsv
labels: planted
genome:
  sizes: demo/genome.sizes
  genes: demo/genes.gtf
  fasta: demo/genome.fa
trajectory:
  root: {column: planted, value: progenitor}
  assays: [multiome]
topics: {}
links: {}
regulation: {}
