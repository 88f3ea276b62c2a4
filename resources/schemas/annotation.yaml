tracks:
  properties:
    write:
      description: Write a bigWig per cluster from ATAC fragments or BAMs, and plot coverage in the report.
      type: boolean
      default: true
    bin_size:
      description: Bin width in bp. Values are insertions per million insertions of the cluster.
      type: integer
      minimum: 10
      default: 100
    max_exact_bins:
      description: If a track has more non-zero bins, background between peaks is averaged over up to 10 kb. null keeps every bin exact, in larger and slower files.
      type: [integer, "null"]
      minimum: 0
      default: 1000000
    loci:
      description: Genes, or regions such as `chr1:1,000-9,000`, whose coverage the report plots.
      type: array
      items: {type: string}
      default: []
    fragments:
      description: Also write a sorted, indexed fragments file per cluster.
      type: boolean
      default: false
annotation:
  optional: true
  description: Annotate cell types, and map features to genes and to features of other assays.
  properties:
    names:
      description: Table of cluster names, with columns `cluster`, `name` and, if the project has several assays, `assay`.
      type: [string, "null"]
      default: null
    markers:
      description: "Marker genes of cell types: a table with `cell_type` and `gene`, or lists such as `{B: [MS4A1, CD79A], T: [CD3E]}`."
      type: [string, object, "null"]
      additionalProperties: {type: array, items: {type: string}, minItems: 1}
      default: null
    reference:
      optional: true
      description: Labelled reference for label transfer.
      required: [from, labels]
      properties:
        from:
          description: An h5ad, or an assay of this project, whose labels are transferred to the other assays.
          type: string
        labels:
          description: Label column of the reference.
          type: string
        assay:
          description: Assay of the reference. `auto` reads it from epiweave results, and otherwise infers `atac` from regions and `rna` from genes.
          enum: [auto, rna, atac, methylation]
          default: auto
    min_confidence:
      description: Marker-based or transferred labels with lower confidence become `unknown`.
      type: number
      minimum: 0
      maximum: 1
      default: 0.5
    distance:
      description: Maximum distance in bp between a feature and an associated gene.
      type: integer
      minimum: 0
      default: 50000
    carry:
      description: "Named sets of columns to copy into the final AnnData objects, such as `{rna: {from: rna, cells: [cluster]}}`. Copies are named NAME_column."
      type: object
      default: {}
      additionalProperties:
        required: [from]
        properties:
          from:
            description: An h5ad, or one of this project's assays.
            type: string
          to:
            description: Target assays. By default, all except the source.
            type: array
            items: {enum: [rna, atac, methylation]}
            default: []
          cells:
            description: "`obs` columns. Cells are matched by name or barcode."
            type: array
            items: {type: string}
            default: []
          features:
            description: "`var` columns. Features are matched by name, or else by genomic position."
            type: array
            items: {type: string}
            default: []
          distance:
            description: Maximum distance in bp for matching features by position. 0 requires overlap.
            type: integer
            minimum: 0
            default: 0
