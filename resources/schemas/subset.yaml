subset:
  description: Reanalyse a subset of cells from a completed run, under `results/subsets/NAME/`. Put this section in a separate file, and pass it with `--configfile`.
  optional: true
  required: [name, keep]
  properties:
    name:
      description: Name of the output directory.
      type: string
      pattern: "^[A-Za-z0-9][A-Za-z0-9_-]*$"
    keep:
      description: "Values of `obs` columns in the parent's final AnnData, such as `{cluster: [3, 4]}`."
      type: object
      minProperties: 1
      additionalProperties: {type: array, minItems: 1}
    assay:
      description: Assay whose columns `keep` refers to, if there are several. Other assays of the same samples are subset with it; the rest are excluded.
      enum: [atac, methylation, rna, null]
      default: null
    parent:
      description: Another subset to select cells from, instead of the full run.
      type: [string, "null"]
      pattern: "^[A-Za-z0-9][A-Za-z0-9_-]*$"
      default: null
    omit:
      description: Settings of `config/config.yaml` that are not inherited, such as `[covariation, contrasts.treated]`. Settings that refer to the parent's clusters are never inherited.
      type: array
      items: {type: string}
      default: []
