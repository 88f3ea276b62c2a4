# snakemake --profile config/profiles/cluster-generic
# Written for PBS Pro. For another scheduler, change the three commands: see docs/running.md.
executor: cluster-generic
cluster-generic-submit-cmd: >-
  qsub -V -j oe -o .snakemake/log/
  -l select=1:ncpus={threads}:mem={resources.mem_mb}mb -l walltime={resources.runtime}:00
# Without this, the run would wait indefinitely for a job that the scheduler has killed.
cluster-generic-status-cmd: >-
  status() { qstat -fx "$1" | awk '/job_state = F/ { finished = 1 } /Exit_status = 0$/ { succeeded = 1 }
  END { print(finished ? (succeeded ? "success" : "failed") : "running") }'; }; status
cluster-generic-cancel-cmd: qdel
jobs: 100
retries: 2
keep-going: true
latency-wait: 60
