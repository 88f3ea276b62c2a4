"""BAM to fragments, compared with SnapATAC2's `make_fragment_file`.

Times are per process. epiweave's covers the import rule under Snakemake, including per-cell QC
metrics. SnapATAC2's ends at a compressed text file, which it still has to import.
"""

import argparse
import json
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import anndata
import pandas as pd
from xopen import xopen

from atac_data import MEGABASES
from bam_data import write_bam
from harness import (
    CORES,
    create_project,
    ensure_peer_python,
    measure_command,
    read_job_costs,
    run_workflow,
)

IMPORTED = "imported/atac/simulated.barcodes.h5ad"
HUMAN = {f"chr{n}": int(mb) * 10**6 for n, mb in enumerate(MEGABASES.split(), 1)}
SCAFFOLDS = {f"scaffold_{n}": 60_000 for n in range(50_000)}
CASES = ["multiplexed", "read_names", "scaffolds", "directory"]
N_FILES = 500
PEER_SCRIPT = """
import json, sys, snapatac2
snapatac2.pp.make_fragment_file(sys.argv[1], sys.argv[2], **json.loads(sys.argv[3]))
"""
# Four digits of a read's name serve as its barcode.
NAME_PATTERN = r":(\d{4})"


def ensure_simulated_bam(directory: Path, case: str, n_pairs: int) -> Path:
    """Return the BAM path for `case`, simulating it unless it is cached in `directory`."""
    if case == "directory":
        path = directory / f"cells_{n_pairs}"
        if not path.exists():
            path.mkdir()
            for cell in range(N_FILES):
                write_bam(path / f"cell{cell}.bam", HUMAN, n_pairs // N_FILES, 1, cell)
        return path
    lengths = SCAFFOLDS if case == "scaffolds" else HUMAN
    if not (path := directory / f"{len(lengths)}_contigs_{n_pairs}.bam").exists():
        write_bam(path, lengths, n_pairs, 5_000, 0)
    return path


def get_child_cpu_seconds() -> float:
    """Return the CPU time of finished child processes. Load affects it less than wall time."""
    return os.times().children_user + os.times().children_system


def benchmark_epiweave(directory: Path, bam: Path, barcodes: dict[str, str]) -> dict[str, float]:
    rows = [{"sample": "simulated", "assay": "atac", "path": bam}]
    project = create_project(directory / "project", rows, atac={"bam": barcodes})
    start_cpu_seconds = get_child_cpu_seconds()
    cost = run_workflow(project, IMPORTED)
    return {
        "seconds": cost.seconds,
        "of which in the job": read_job_costs(project)["seconds"].sum(),
        "CPU seconds": get_child_cpu_seconds() - start_cpu_seconds,
        "GB": cost.gigabytes,
        "fragments": anndata.read_h5ad(project / IMPORTED).uns["records"]["stored"],
    }


def benchmark_snapatac2(
    directory: Path, bam: Path, barcodes: dict[str, str], python: Path
) -> dict[str, float]:
    output = directory / "fragments.tsv.zst"  # its fastest compression
    options = json.dumps({**barcodes, "tempdir": str(directory)})
    start_cpu_seconds = get_child_cpu_seconds()
    cost = measure_command(
        [python, "-c", PEER_SCRIPT, bam, output, options], directory / "snapatac2.log"
    )
    with xopen(output, "rb") as lines:
        n_fragments = sum(1 for _ in lines)
    return {
        "SnapATAC2 seconds": cost.seconds,
        "SnapATAC2 CPU seconds": get_child_cpu_seconds() - start_cpu_seconds,
        "SnapATAC2 GB": cost.gigabytes,
        "SnapATAC2 fragments": n_fragments,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="output directory for data and runs")
    parser.add_argument("--pairs", type=int, default=5_000_000)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--peer", type=Path, help="path of SnapATAC2's environment")
    arguments = parser.parse_args()
    (directory := arguments.directory.absolute()).mkdir(parents=True, exist_ok=True)
    python = ensure_peer_python(arguments.peer or directory / "snapatac2", "snapatac2==2.10.0")
    os.environ["RAYON_NUM_THREADS"] = str(CORES)
    for case in arguments.cases:
        with ProcessPoolExecutor(1) as pool:  # a child's peak RSS starts at its parent's
            bam = pool.submit(ensure_simulated_bam, directory, case, arguments.pairs).result()
        by_name = case == "read_names"
        barcodes = {"barcode_regex": NAME_PATTERN} if by_name else {"barcode_tag": "CB"}
        result = benchmark_epiweave(directory, bam, barcodes)
        if case != "directory":  # unsupported by SnapATAC2
            result |= benchmark_snapatac2(directory, bam, barcodes, python)
        print(
            case, pd.Series(result).to_string(float_format="{:,.2f}".format), sep="\n", flush=True
        )


if __name__ == "__main__":
    main()
