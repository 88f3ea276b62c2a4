atac:
  properties:
    spaces:
      description: Named feature spaces, each embedded and clustered. The first is the main space. An input count matrix is the space `matrix`.
      type: object
      minProperties: 1
      default: {windows: {kind: windows}}
      additionalProperties:
        required: [kind]
        properties:
          kind:
            description: Feature type. `peaks` are called on all cells pooled.
            enum: [windows, peaks, promoters, genes, bed]
          size:
            description: Width of `windows` in bp.
            type: integer
            minimum: 100
            default: 500
          path:
            description: BED file of a `bed` space.
            type: string
          upstream:
            description: Bases upstream of the TSS, for `genes` (default 5000) and `promoters` (default 2000).
            type: integer
            minimum: 0
          downstream:
            description: Bases downstream of the TSS, for `promoters`.
            type: integer
            minimum: 1
            default: 500
    counting:
      description: Count per fragment and feature. `paired_insertion` adds 1 if either end is in the feature, `insertion` adds 1 per end in it, and `fragment` adds 1 for any overlap.
      enum: [paired_insertion, insertion, fragment]
      default: paired_insertion
    bam:
      properties:
        barcode_tag:
          description: BAM tag of the cell barcode. By default `CB`, `DB` and `XC` are tried, then a nucleotide sequence at the start or end of the read name.
          type: [string, "null"]
          pattern: "^[A-Za-z][A-Za-z0-9]$"
          default: null
        barcode_regex:
          description: A regular expression whose first group is the barcode in the read name.
          type: [string, "null"]
          format: regex
          default: null
        min_mapq:
          description: Minimum mapping quality of each mate.
          type: integer
          minimum: 0
          default: 30
        tn5_shifted:
          description: Whether the reads are already shifted by +4 and -5. `auto` detects deepTools' `alignmentSieve` in each BAM.
          anyOf: [{const: auto}, {type: boolean}]
          default: auto
    qc:
      properties:
        filter_cells:
          description: "`false` keeps every listed or non-empty barcode, including doublets."
          type: boolean
          default: true
        min_fragments:
          description: Minimum unique nuclear fragments, or total counts for a matrix.
          threshold: auto
        max_fragments:
          description: Maximum unique nuclear fragments, or total counts for a matrix.
          threshold: null
        min_accessible_fraction:
          description: Minimum fraction of a barcode's counts in windows that are accessible in the pooled sample, from 0 to 1.
          threshold: auto
        min_tss_enrichment:
          description: Minimum ratio of insertion density within 50 bp of a TSS to that 1,500 to 2,000 bp away.
          threshold: auto
        max_mito_fraction:
          description: Maximum mitochondrial fraction of unique fragments, from 0 to 1.
          threshold: null
        max_nucleosome_signal:
          description: Maximum ratio of fragments of 147 to 293 bp to shorter fragments.
          threshold: null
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
          description: Drop features accessible in fewer cells.
          type: integer
          minimum: 1
          default: 1
        keep:
          description: Number of features to keep, or the fraction if at most 1.
          type: number
          exclusiveMinimum: 0
          default: 250000
        rank_by:
          description: "`coverage` keeps the features accessible in the most cells; `variability` keeps those accessible in closest to 50% of cells."
          enum: [coverage, variability]
          default: coverage
        exclude_contigs:
          description: Contigs excluded from the embedding, in any naming convention.
          type: array
          items: {type: [string, integer]}
          default: [chrY, chrM]
        min_features:
          description: Drop cells with fewer of the selected features, unless `filter_cells` is false.
          type: integer
          minimum: 0
          default: 1
    normalisation:
      properties:
        method:
          description: "`balanced` equalises noise variance across features, `tfidf` follows Signac, `idf` follows SnapATAC2, and `library_size` is log(1 + x) after scaling to the median depth."
          enum: [balanced, tfidf, idf, library_size]
          default: balanced
        binarise:
          description: Convert counts to 0 or 1.
          type: boolean
          default: true
    peaks:
      properties:
        q_value:
          description: MACS3 q-value threshold.
          type: number
          exclusiveMinimum: 0
          exclusiveMaximum: 1
          default: 0.05
        width:
          description: Width of merged peaks in bp.
          type: integer
          minimum: 1
          default: 501
        local_background:
          description: Estimate background from the surrounding 10 kb as well as genome-wide, which prevents false peaks in amplified regions.
          type: boolean
          default: true
        max_fragments:
          description: Downsample a larger group to this many fragments, by sampling cells.
          type: integer
          minimum: 1
          default: 40000000
        min_peaks:
          description: With fewer merged peaks, the final AnnData uses the main space instead.
          type: integer
          minimum: 1
          default: 500
    gene_activity:
      properties:
        upstream:
          description: Bases upstream of the gene body included in gene activity.
          type: integer
          minimum: 0
          default: 5000
