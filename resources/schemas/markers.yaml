markers:
  properties:
    test:
      description: "`auto` is `poisson` for ATAC, `negative_binomial` for RNA counts and `stratified_wilcoxon` for normalised values. `wilcoxon`, `moderated_t` and `hurdle` are biased when groups differ in sequencing depth; `permuted_hurdle` permutes labels among cells of similar depth. `logistic` ranks the 100 largest regression coefficients, without p-values."
      enum: [auto, poisson, negative_binomial, stratified_wilcoxon, wilcoxon, moderated_t, hurdle, permuted_hurdle, logistic]
      default: auto
    max_adjusted_p:
      description: FDR threshold per cluster.
      type: number
      exclusiveMinimum: 0
      maximum: 1
      default: 0.05
    min_effect:
      description: Minimum log2 fold change of a marker.
      type: number
      minimum: 0
      default: 0.25
