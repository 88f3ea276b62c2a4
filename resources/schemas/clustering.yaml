clustering:
  properties:
    method:
      description: "`consensus` and ascend's `core` estimate the number of clusters. `kmeans` and `ward` use `n_clusters`, or else the number that `leiden` finds."
      enum: [consensus, core, leiden, louvain, kmeans, ward]
      default: consensus
    n_clusters:
      description: Fixed number of clusters, for any method, limited by the number of cells.
      type: [integer, "null"]
      minimum: 1
      maximum: 1000
      default: null
    drop:
      description: "Clusters of an assay's main space to exclude from its final AnnData, markers and peaks, such as `{atac: [3, 7]}`. Other clusters are not renumbered."
      type: object
      propertyNames: {enum: [atac, methylation, rna]}
      additionalProperties: {type: array, items: {type: integer}}
      default: {}
    n_runs:
      description: For `consensus`, the number of 80% subsamples of cells per split.
      type: integer
      minimum: 2
      default: 20
    min_size:
      description: For `consensus`, the minimum number of cells per cluster.
      type: integer
      minimum: 3
      default: 5
    dimensions:
      description: For `consensus`, the representation to cluster. `modules` are eigengenes of covarying features, as in WGCNA.
      enum: [components, modules]
      default: components
    split:
      description: For `consensus`, the method that partitions a subsample. `graph` is Leiden on Jaccard weights.
      enum: [graph, ward]
      default: graph
    start_from:
      description: For `consensus`, a metadata column of initial clusters, which are split but never merged. Cells with a missing value form one more cluster.
      type: [string, "null"]
      default: null
    separability:
      properties:
        min_aggregate_score:
          description: Two clusters are not merged if the aggregate difference of their held-out features reaches this many standard deviations of the null. `auto` is 3.5, or null if `min_score` is set. For deeply sequenced RNA (over 2,500 genes per cell), it applies only if `min_score` leaves one cluster.
          threshold: auto
        min_score:
          description: Two clusters are also not merged if the sum of -log10 adjusted p over differential features, each capped at 20, reaches this. `auto` is 40 to 150 for RNA, by number of cells, and null for other assays.
          threshold: auto
        max_adjusted_p:
          description: Maximum Bonferroni-adjusted p-value of a differential feature. `auto` is 0.01.
          anyOf: &fraction [{const: auto}, {type: number, minimum: 0, maximum: 1}]
          default: auto
        min_effect:
          description: Minimum log2 fold change (`auto` is 1) or methylation difference (`auto` is 0.2) of a differential feature.
          anyOf: [{const: auto}, {type: number, minimum: 0}]
          default: auto
        min_detection:
          description: Minimum detection rate of a differential feature in one of the clusters. `auto` is 0.5 for deeply sequenced RNA, 0.3 for other RNA, and 0.05 for ATAC.
          anyOf: *fraction
          default: auto
        min_detection_difference:
          description: Minimum difference between the two detection rates, relative to the larger. `auto` is 0.7 for RNA and 0.5 for ATAC.
          anyOf: *fraction
          default: auto
    core:
      properties:
        n_resolutions:
          description: Number of heights at which the dendrogram is cut. All partitions are stored in `obsm["resolutions"]`.
          type: integer
          minimum: 3
          maximum: 1000
          default: 40
        min_size:
          description: Minimum number of cells per cluster.
          type: integer
          minimum: 2
          default: 20
        conservative:
          description: Of two equally stable partitions, take the one with fewer clusters.
          type: boolean
          default: true
        remove_outliers:
          description: Remove cells that the tree cut leaves unassigned, and recompute the embedding. Otherwise each takes the cluster of its nearest assigned cell.
          type: boolean
          default: true
    resolution:
      description: Resolution of `leiden` and `louvain`.
      type: number
      exclusiveMinimum: 0
      default: 0.5
    n_neighbours:
      description: For `leiden` and `louvain`, the number of nearest neighbours per cell.
      type: integer
      minimum: 2
      maximum: 500
      default: 15
    search:
      description: For `leiden` and `louvain`, a grid search over these parameters. `{}` uses the defaults.
      optional: true
      properties:
        n_components:
          description: Numbers of leading components, limited by the embedding's dimension.
          type: array
          items: {type: integer, minimum: 2}
          minItems: 1
          default: [10, 20, 50]
        n_neighbours:
          description: Numbers of nearest neighbours per cell.
          type: array
          items: {type: integer, minimum: 2, maximum: 500}
          minItems: 1
          default: [10, 15, 30]
        resolution:
          description: Resolutions.
          type: array
          items: {type: number, exclusiveMinimum: 0}
          minItems: 1
          default: [0.1, 0.25, 0.5, 1, 2]
        labels:
          description: Label column for scoring by ARI instead of silhouette. The report then marks its scores as fitted.
          type: [string, "null"]
          default: null
