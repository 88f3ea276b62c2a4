motifs:
  optional: true
  description: Transcription factor motifs in ATAC peaks. Enabled by `genome.fasta` even without this section.
  properties:
    jaspar:
      description: Taxon of the JASPAR 2024 CORE matrices. `auto` is vertebrates, unless `files` or `chip` is set. `null` with neither disables motif analysis.
      enum: [auto, vertebrates, plants, insects, nematodes, fungi, urochordates, null]
      default: auto
    files:
      description: Files of matrices in the JASPAR, MEME or HOMER format.
      type: array
      items: {type: string}
      default: []
    chip:
      description: "ChIP-seq peaks to use as hits, one BED file per factor: `{CTCF: ctcf.narrowPeak}`. No FASTA is required."
      type: object
      additionalProperties: {type: string}
      default: {}
    p:
      description: P-value threshold of a motif match, per position and strand of random sequence.
      type: number
      exclusiveMinimum: 0
      maximum: 0.001
      default: 0.00005
    only_expressed:
      description: Keep only the factors that the project's RNA shows to be expressed.
      type: boolean
      default: false
    min_expressing:
      description: A factor is expressed if each of its subunits is detected in this fraction of the cells of an RNA cluster.
      type: number
      exclusiveMinimum: 0
      maximum: 1
      default: 0.05
    compare_topics:
      description: Two ATAC topics to compare, such as `[2, 5]`. By default, the two with the most peaks in common.
      type: array
      items: {type: integer, minimum: 1}
      default: []
