embedding:
  properties:
    method:
      description: "`pca` is centred SVD, `lsi` is uncentred, and `spectral` embeds the graph of cosine similarities."
      enum: [pca, lsi, spectral]
      default: pca
    n_components:
      description: Number of components. `auto` keeps those above the noise level.
      anyOf: [{const: auto}, {type: integer, minimum: 2, maximum: 500}]
      default: auto
    remove_depth:
      description: Regress sequencing depth out of every component.
      type: boolean
      default: true
    covariates:
      description: Other numeric or categorical columns to regress out. A column of repeated integers needs an entry in `column_types`.
      type: array
      items: {type: string}
      default: []
    landmarks:
      description: If the number of cells exceeds this by over 25%, components and clusters are fitted on a random sample of this size, and other cells are projected. `auto` is 10,000 to 100,000, by sequencing depth.
      anyOf: [{const: auto}, {type: integer, minimum: 1000}]
      default: auto
    n_neighbours:
      description: Number of nearest neighbours per cell in the stored graph and the UMAP.
      type: integer
      minimum: 2
      maximum: 500
      default: 15
    tsne:
      description: Add `X_tsne` to the final AnnData and the report.
      type: boolean
      default: false
    mds:
      description: Add `X_mds` (classical multidimensional scaling) to the final AnnData and the report.
      type: boolean
      default: false
