rna:
  properties:
    values:
      description: Value type of the input matrices. `normalised` values (such as TPM) are only log-transformed, and `log` values are used unchanged.
      enum: [counts, normalised, log]
      default: counts
    controls:
      description: "Control gene sets, each a list of gene names or regular expressions (full match, case-insensitive), such as `{ercc: ERCC-.*}`. Each adds the column `NAME_fraction`."
      type: object
      default: {}
      propertyNames: {type: string, pattern: "^\\w+$"}
      additionalProperties: &control {type: array, items: {type: string, format: regex}}
      properties:
        mito:
          <<: *control
          description: Mitochondrial genes.
          default: ["(.*_)?MT[-:.].+"]
        ribo:
          <<: *control
          description: Ribosomal proteins, without the RPS6 kinases.
          default: ["(.*_)?RP[SL](?!6K).+"]
    qc:
      properties:
        filter_cells:
          description: "`false` keeps every listed or non-empty barcode, including doublets."
          type: boolean
          default: true
        min_counts:
          description: Minimum library size. `auto` separates cells from empty droplets in a raw matrix.
          threshold: auto
        max_ambient_fdr:
          description: "For a raw matrix with `min_counts: auto`, the FDR at which a low-count barcode must differ from the ambient profile. `auto` is 0.001; `null` calls cells by library size alone."
          threshold: auto
        max_counts:
          description: Maximum library size.
          threshold: null
        min_genes:
          description: Minimum number of detected genes.
          threshold: null
        max_mito_fraction:
          description: Maximum mitochondrial fraction of counts, from 0 to 1. `auto` is five MADs above the median, and at least twice the median and 0.1.
          threshold: auto
        max_ribo_fraction:
          description: Maximum ribosomal fraction of counts, with `auto` as for `max_mito_fraction`.
          threshold: null
        max_fractions:
          description: "Thresholds for custom control sets, such as `{ercc: 0.1}`."
          type: object
          additionalProperties: {description: Maximum fraction of a cell's counts in the set., threshold: null}
          default: {}
        outlier_mads:
          description: Also drop cells this many MADs from their sample's median in library size (both tails), detected genes (lower tail) or any control fraction (upper tail). ascend uses 3.
          type: [number, "null"]
          exclusiveMinimum: 0
          default: null
        max_doublet_score:
          description: "`auto` is 0.5, raised if that would remove more than `max_doublet_rate`."
          threshold: auto
        max_doublet_rate:
          description: "Maximum fraction of a sample that `max_doublet_score: auto` removes."
          type: number
          minimum: 0
          maximum: 1
          default: 0.1
        keep:
          description: "Keep only cells with these metadata values, such as `{condition: [a, b]}`."
          type: object
          additionalProperties: {type: array, minItems: 1}
          default: {}
    filter:
      properties:
        min_cells:
          description: Drop genes detected in fewer cells. A value below 1 is a fraction of cells.
          type: number
          exclusiveMinimum: 0
          default: 3
        drop_controls:
          description: Exclude control genes from the embedding, markers and contrasts.
          type: boolean
          default: false
    normalisation:
      properties:
        method:
          description: "Size factors: `library_size`, `pooled` as in scran, or zero-aware `rle` as in ascend."
          enum: [library_size, pooled, rle]
          default: library_size
        batch:
          description: Batch column, such as `sample`. Batches are first scaled to the same median library size, which only `rle` needs.
          type: [string, "null"]
          default: null
    n_variable:
      description: Number of highly variable genes in the embedding.
      type: integer
      minimum: 5
      default: 3000
