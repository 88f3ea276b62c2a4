samples:
  description: Path of the sample sheet. All paths are relative to the project directory.
  type: string
cells:
  description: A table of per-cell metadata, with `barcode`, any columns, and `sample` where barcodes repeat.
  type: [string, "null"]
  default: null
column_types:
  description: "Types of metadata columns, such as `{batch: category, age: number}`. Required for a covariate of repeated integers."
  type: object
  additionalProperties: {enum: [category, number]}
  default: {}
labels:
  description: A column of known labels. Clusters are scored against it and never fitted to it.
  type: [string, "null"]
  default: null
genome:
  properties:
    sizes:
      description: Contig lengths (chrom.sizes or .fai). Without it, contigs are taken from the data and the assembly is not checked.
      type: [string, "null"]
      default: null
    genes:
      description: Genes as GTF, GFF3 or BED with strands. TSS enrichment, gene activity and nearest genes need it.
      type: [string, "null"]
      default: null
    blacklist:
      description: BED file of regions excluded from the embedding and the peaks.
      type: [string, "null"]
      default: null
    fasta:
      description: Reference sequence, for motif scanning and for the context and strand of methylation calls.
      type: [string, "null"]
      default: null
seed:
  description: Random seed for all steps. Results do not depend on the number of cores.
  type: integer
  minimum: 0
  default: 0
keep_matrices:
  description: Also store the matrix in the `embedded`, `clustered` and `markers` files.
  type: boolean
  default: false
demo:
  description: Simulate the demo's input under `demo/`.
  type: boolean
  default: false
pathvars:
  description: Alternative paths for the directories `results`, `logs` and `imported`. Two configurations with separate `results` and `logs` can share `imported`.
  type: object
  additionalProperties: {type: string}
  default: {}
