trajectory:
  optional: true
  description: Infer pseudotime from a root, fate probabilities, the lineage tree and the features that change along it.
  properties:
    root:
      description: "Start of the trajectory: the medoid of a group, as `{column: celltype, value: HSC}`, or `{cell: BARCODE}`."
      properties: &choice
        column:
          description: A column of the sample sheet or of `cells`, or `cluster`.
          type: string
        value:
          description: The group's value in that column.
          type: [string, number, boolean]
        cell:
          description: One cell instead, as its barcode or as `sample:barcode`.
          type: string
    terminal_states:
      description: "Named terminal states: `{Red: {column: celltype, value: MEP}}`. By default they are detected."
      type: object
      default: {}
      additionalProperties:
        properties: *choice
    assays:
      description: Assays to analyse; `multiome` is the joint embedding of paired assays. By default, every assay that contains the root.
      type: array
      items: {type: string}
      default: []
    keep:
      description: "Restrict the trajectory to these cells, such as `{cluster: [1, 2, 5]}`."
      type: object
      default: {}
      additionalProperties:
        type: array
        minItems: 1
        items: {type: [string, number, boolean]}
    n_neighbours:
      description: Number of nearest neighbours per cell, capped at 20% of cells. Larger values connect wider gaps. Also the minimum size of a detected terminal state.
      type: integer
      minimum: 5
      maximum: 500
      default: 30
    n_components:
      description: Number of diffusion components. Each branch requires at least one.
      type: integer
      minimum: 2
      maximum: 100
      default: 10
    min_prominence:
      description: Minimum prominence of a detected terminal state, in pseudotime (0 to 1). Larger values give fewer states.
      type: number
      exclusiveMinimum: 0
      maximum: 1
      default: 0.01
    branch_odds:
      description: Two lineages diverge where their fate odds reach this multiple of the odds at the root. Larger values give later branch points.
      type: number
      exclusiveMinimum: 1
      default: 2
    paga_groups:
      description: Column of groups for PAGA. By default, high-resolution Leiden groups, since a continuum has few clusters.
      type: [string, "null"]
      default: null
