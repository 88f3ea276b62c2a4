# snakemake --profile config/profiles/slurm
# Every rule declares its memory, runtime and threads. To set an account or a partition, add
#   --default-resources slurm_account=NAME slurm_partition=NAME
__use_yte__: true
__definitions__:
  - import os
executor: slurm
jobs: 100
retries: 2
keep-going: true
latency-wait: 60
# The plugin passes the cluster's default partition, which would override this variable.
?if os.getenv("SBATCH_PARTITION"):
  default-resources:
    slurm_partition: ?os.environ["SBATCH_PARTITION"]
