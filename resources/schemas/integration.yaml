integration:
  description: Correct batch effects in the embedding, clusters and markers of every assay.
  optional: true
  properties:
    batch:
      description: A column of the sample sheet or of `cells`.
      type: string
      default: sample
    method:
      description: "`harmony` corrects batches within soft clusters. `bbknn` builds a batch-balanced neighbour graph."
      enum: [harmony, bbknn]
      default: harmony
    features:
      description: Features are selected per batch. `union` keeps those selected in any batch; `intersection` keeps those selected in all.
      enum: [union, intersection]
      default: union
    require_shared_types:
      description: Keep batches separate if they have no cell type in common. `false` integrates all of them.
      type: boolean
      default: true
