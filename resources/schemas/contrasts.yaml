contrasts:
  description: "Named comparisons of two groups of cells, such as `{treated: {column: condition, a: drug, b: control}}`. Each is tested across all cells and within each cluster."
  type: object
  default: {}
  additionalProperties:
    required: [column, a, b]
    properties:
      column:
        description: A column of the sample sheet or of `cells`, or `cluster`.
        type: string
      a:
        description: Value of the test group. A positive effect means higher in this group.
        type: [string, number, boolean]
      b:
        description: Value of the reference group.
        type: [string, number, boolean]
      replicate:
        description: Column of biological replicates. With two or more per group, pseudobulks are tested instead of cells.
        type: string
        default: sample
