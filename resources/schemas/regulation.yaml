regulation:
  optional: true
  description: Model each gene's expression from nearby accessibility, and infer driver transcription factors. Requires paired `rna` counts and `atac`, and `genome.genes`.
  properties:
    reach:
      description: Maximum distance in bp from a gene's TSS to the peaks in its model.
      type: integer
      minimum: 1000
      maximum: 2000000
      default: 600000
    promoter:
      description: Maximum distance in bp from the TSS to the centre of a promoter peak.
      type: integer
      minimum: 0
      default: 1500
    mask_promoters:
      description: Exclude other genes' promoters from a gene's model.
      type: boolean
      default: true
    min_cells:
      description: A gene is modelled if it is detected in this many cells, and in `min_cell_share` of them.
      type: integer
      minimum: 1
      default: 20
    min_cell_share:
      description: Minimum fraction of cells in which a modelled gene is detected.
      type: number
      minimum: 0
      maximum: 1
      default: 0.005
    max_cells:
      description: The models are fitted to a random sample of at most this many cells.
      type: integer
      minimum: 200
      default: 30000
    max_adjusted_p:
      description: FDR threshold for LITE and NITE genes, branch genes, gene sets and drivers.
      type: number
      exclusiveMinimum: 0
      maximum: 1
      default: 0.05
    min_nite_share:
      description: A gene is NITE only if its local model misses at least this fraction of the variation that accessibility can predict.
      type: number
      minimum: 0
      maximum: 1
      default: 0.2
    queries:
      description: "Gene lists to infer drivers for, in addition to those of each cluster and branch: `{myelin: [Mbp, Mog, Plp1]}`."
      type: object
      additionalProperties: {type: array, items: {type: string}}
      default: {}
