report:
  properties:
    genes:
      description: Genes, by name or id, that the report marks on every volcano plot. For expression it also shows them on the UMAP, by cluster, and before and after normalisation.
      type: array
      items: {type: string}
      default: []
