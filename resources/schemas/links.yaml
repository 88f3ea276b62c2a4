links:
  optional: true
  description: Find co-accessible peaks. With paired `rna` and `genome.genes`, link peaks to genes too.
  properties:
    max_distance:
      description: Maximum distance in bp between two peak centres, or between a TSS and a peak centre.
      type: integer
      minimum: 2000
      maximum: 2000000
      default: 250000
    max_adjusted_p:
      description: FDR threshold, under the null hypothesis of zero correlation.
      type: number
      exclusiveMinimum: 0
      maximum: 1
      default: 0.05
    max_chance:
      description: Maximum fraction of links expected from cell-type structure alone, estimated from distant peaks. `1` keeps every correlated pair.
      type: number
      exclusiveMinimum: 0
      maximum: 1
      default: 0.25
    max_cells:
      description: Larger runs use a random sample of about this many cells. Time and memory grow with it.
      type: integer
      minimum: 100
      default: 20000
