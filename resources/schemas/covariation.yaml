covariation:
  optional: true
  description: Find genes that covary independently of a known gene programme, such as the cell cycle. Requires `rna` counts.
  properties:
    anchors:
      description: Seed genes of the programme. Genes correlated with any anchor are added.
      type: array
      items: {type: string}
      default: []
    anti_anchors:
      description: Exclude genes that correlate more strongly with one of these than with an anchor.
      type: array
      items: {type: string}
      default: []
    genes:
      description: "Alternative to `anchors`: a file with one gene per line, such as another run's `programme_genes.txt`."
      type: [string, "null"]
      default: null
    min_correlation:
      description: Correlation with an anchor that a gene must exceed. `auto` is 0.1, or four standard errors with few cells.
      anyOf: [{const: auto}, {type: number, minimum: 0, maximum: 1}]
      default: auto
    max_size_correlation:
      description: Exclude genes whose correlation with library size is higher.
      type: number
      minimum: -1
      maximum: 1
      default: 0.7
    add_size_correlation:
      description: Add every gene whose correlation with library size is higher, as MetaCell does.
      type: [number, "null"]
      minimum: -1
      maximum: 1
      default: null
    n_modules:
      description: Maximum number of gene modules in the programme.
      type: integer
      minimum: 1
      default: 24
    keep_modules:
      description: Use only these modules, by their numbers in the report. Empty means all.
      type: array
      items: {type: integer, minimum: 1}
      default: []
    drop_modules:
      description: Modules to exclude.
      type: array
      items: {type: integer, minimum: 1}
      default: []
    n_neighbours:
      description: Maximum outgoing edges per cell in the balanced kNN graph.
      type: integer
      minimum: 2
      default: 100
    metacell_size:
      description: Minimum number of cells to seed a metacell.
      type: integer
      minimum: 2
      default: 50
    n_resamples:
      description: Number of graph partitions, each of 75% of the cells, from which metacells are derived.
      type: integer
      minimum: 1
      default: 100
    n_shuffle_neighbours:
      description: Number of nearest neighbours among which a cell's counts are shuffled.
      type: integer
      minimum: 2
      default: 20
    min_molecules:
      description: Correlate only genes with more molecules than this after downsampling.
      type: integer
      minimum: 0
      default: 100
    max_genes:
      description: Maximum number of genes to correlate, most variable first. Memory is quadratic in it.
      type: integer
      minimum: 10
      default: 4000
