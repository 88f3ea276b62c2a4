methylation:
  properties:
    context:
      description: Cytosine context for QC, and the default for every space. It is assumed for calls whose context neither the file nor `genome.fasta` provides.
      type: string
      enum: &contexts [CG, CH, GCH, WCG]
      default: CG
    spaces:
      description: Named feature spaces, each embedded and clustered. The first is the main one. With `context` CH, whose signal is broad, the default is 100 kb `windows`.
      type: object
      minProperties: 1
      default: {variable_regions: {kind: variable_regions}}
      unless: [{given: {context: CH}, default: {windows: {kind: windows}}}]
      additionalProperties:
        required: [kind]
        properties:
          kind:
            description: Feature type. `variable_regions` are detected from the data. For CH, whose signal is broad, prefer `windows` or `genes`.
            enum: [variable_regions, windows, promoters, genes, bed]
          context:
            description: Cytosine context of this space.
            type: string
            enum: *contexts
          size:
            description: Width of `windows` in bp.
            type: integer
            minimum: 100
            default: 100000
          path:
            description: BED file of a `bed` space.
            type: string
          upstream:
            description: Bases upstream of the TSS, for `genes` (default 0) and `promoters` (default 2000).
            type: integer
            minimum: 0
          downstream:
            description: Bases downstream of the TSS, for `promoters`.
            type: integer
            minimum: 1
            default: 2000
    cells_per_job:
      description: Maximum number of files per import job.
      type: integer
      minimum: 1
      default: 500
    custom:
      properties:
        columns:
          description: "For `format: custom`, the 1-based column indices of `chrom` and `position`; of `methylated` with `unmethylated` or `covered`, or else of `fraction` or `percent`; and optionally of `strand` and `context`."
          properties:
            chrom: &column {type: integer, minimum: 1, maximum: 1000}
            position: *column
            methylated: *column
            unmethylated: *column
            covered: *column
            fraction: *column
            percent: *column
            strand: *column
            context: *column
        first_position:
          description: "Coordinate of a contig's first base: 0-based or 1-based."
          enum: [0, 1]
          default: 1
        upstream:
          description: Number of bases before the cytosine in the `context` column.
          type: integer
          minimum: 0
          default: 0
        separator:
          description: Column delimiter.
          type: string
          enum: ["\t", ",", ";", " "]
          default: "\t"
    qc:
      properties:
        filter_cells:
          description: "`false` keeps every listed or non-empty cell."
          type: boolean
          default: true
        min_level:
          description: Minimum global methylation level in `context`, from 0 to 1. `auto` removes outliers, but keeps any sizeable group of cells.
          threshold: auto
        max_level:
          description: Maximum global methylation level in `context`.
          threshold: auto
        min_sites:
          description: Minimum number of covered cytosines in `context`.
          threshold: auto
        max_sites:
          description: Maximum number of covered cytosines in `context`.
          threshold: null
        max_mccc:
          description: Maximum mCCC level, an upper bound on bisulfite non-conversion. `auto` is at least 0.03.
          threshold: auto
        max_mch:
          description: Maximum global mCH level.
          threshold: null
        max_tss_level:
          description: Maximum mean methylation level within 300 bp of a TSS.
          threshold: null
        keep:
          description: "Keep only cells with these metadata values, such as `{condition: [a, b]}`."
          type: object
          additionalProperties: {type: array, minItems: 1}
          default: {}
    counting:
      properties:
        level:
          description: "`mean` averages the covered cytosines' levels, and `pooled` divides all methylated reads by all reads."
          enum: [mean, pooled]
          default: mean
        min_sites:
          description: A feature with fewer covered cytosines in a cell is a missing value.
          type: integer
          minimum: 1
          default: 1
        min_reads:
          description: A feature with fewer reads in a cell, summed over its cytosines, is a missing value.
          type: integer
          minimum: 1
          default: 1
    variable_regions:
      properties:
        width:
          description: Width of the sliding window in bp. The step is 100 bp.
          type: integer
          minimum: 100
          maximum: 4000
          default: 2000
        share:
          description: Fraction of windows, by highest variance, that are merged into regions.
          type: number
          exclusiveMinimum: 0
          exclusiveMaximum: 1
          default: 0.05
        min_cells:
          description: Ignore windows covered in fewer cells, or in under a third of the cells if that is fewer.
          type: integer
          minimum: 2
          default: 6
        max_regions:
          description: Maximum number of regions, ranked by the summed variance of their windows.
          type: integer
          minimum: 1
          default: 50000
        min_regions:
          description: With fewer regions, fall back to windows of the space's `size`.
          type: integer
          minimum: 1
          default: 100
    filter:
      properties:
        min_cells:
          description: Drop features covered in fewer cells, or in under a third of the cells if that is fewer.
          type: integer
          minimum: 1
          default: 10
        exclude_contigs:
          description: Contigs excluded from the embedding, in any naming convention.
          type: array
          items: {type: [string, integer]}
          default: [chrY]
        min_features:
          description: Drop cells that cover fewer of the kept features, unless `filter_cells` is false.
          type: integer
          minimum: 0
          default: 1
    normalisation:
      properties:
        missing:
          description: "`skip` embeds only observed values. `mean` imputes missing values with the feature's mean level, and applies no correction."
          enum: [skip, mean]
          default: skip
        remove_global_level:
          description: With `skip`, regress out each cell's global methylation level.
          type: boolean
          default: true
    differential_regions:
      properties:
        share:
          description: For each of `contrasts`, the fraction of windows in each tail that are merged into candidate regions.
          type: number
          exclusiveMinimum: 0
          exclusiveMaximum: 0.5
          default: 0.02
        min_cells:
          description: Minimum number of cells per group that cover a region, capped at a third of the smaller group.
          type: integer
          minimum: 2
          default: 6
        max_adjusted_p:
          description: FDR threshold.
          type: number
          exclusiveMinimum: 0
          maximum: 1
          default: 0.05
