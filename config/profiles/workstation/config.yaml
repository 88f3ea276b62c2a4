# snakemake --profile config/profiles/workstation
# Uses all cores, and limits concurrent jobs to 90% of physical memory.
__use_yte__: true
__definitions__:
  - import psutil
cores: all
resources:
  mem_mb: ?int(0.9 * psutil.virtual_memory().total / 2**20)
retries: 1
keep-going: true
