gene_sets:
  description: GMT files. Their gene sets are tested for enrichment in each topic's top genes and in NITE genes.
  type: array
  items: {type: string}
  default: []
topics:
  optional: true
  description: Fit topic models to `atac` and `rna` counts. Methylation is not supported. The batches of `integration` are covariates.
  properties:
    n_topics:
      description: Number of topics per assay. `auto` selects the smallest number whose held-out likelihood is close to the best.
      anyOf: [{const: auto}, {type: integer, minimum: 2, maximum: 200}]
      default: auto
    max_topics:
      description: Maximum number of topics that `auto` evaluates.
      type: integer
      minimum: 2
      maximum: 200
      default: 40
    shrink:
      description: Shrink low-depth cells towards their neighbours, and rare features towards the mean of all cells. `false` fits by maximum likelihood, as fastTopics does.
      type: boolean
      default: true
