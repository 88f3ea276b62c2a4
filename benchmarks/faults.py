"""Inject faults into a small run at random times, and check that `--unlock` and a rerun finish it.

    unshare --map-root-user --mount ./with-env python benchmarks/faults.py DIRECTORY

The mount namespace gives each project a small tmpfs, to test a full disk.
"""

import argparse
import gzip
import hashlib
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from epiweave.simulation.atac import simulate_nuclei, simulate_peak_profiles, write_fragments
from epiweave.simulation.genome import simulate_genome
from harness import CHECKOUT, CORES, create_project


def kill_processes(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def list_child_commands(run: psutil.Popen) -> list[str]:
    return [" ".join(child.cmdline()) for child in run.children(recursive=True)]


def kill_process_tree(run: psutil.Popen, project: Path) -> None:
    run.suspend()  # prevents new jobs from starting meanwhile
    kill_processes([*run.children(recursive=True), run])


def kill_snakemake_only(run: psutil.Popen, project: Path) -> None:
    kill_processes([run])


def kill_largest_job(run: psutil.Popen, project: Path) -> None:
    """Kill the job with the largest RSS, like the kernel's OOM killer."""
    with suppress(psutil.NoSuchProcess):
        wait_until(
            run,
            lambda: any(".snakemake/scripts" in command for command in list_child_commands(run)),
        )
        kill_processes(
            sorted(run.children(recursive=True), key=lambda job: job.memory_info().rss)[-1:]
        )


def fill_disk(run: psutil.Popen, project: Path) -> None:
    with suppress(OSError), open(project / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(1 << 20))


Fault = Callable[[psutil.Popen, Path], None]
FAULTS = {kill_process_tree: 20, kill_snakemake_only: 12, kill_largest_job: 6, fill_disk: 6}


def write_inputs(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    genome = simulate_genome({"chr1": 12_000_000, "chr2": 8_000_000}, n_genes=150, seed=0)
    landscape = simulate_peak_profiles(
        genome, [0, 1, 2], n_distal=900, seed=1, lineage_fraction=0.25
    )
    nuclei = simulate_nuclei([1, 1, 1], 150, 600, 700, 0, depth_sigma=0.3)
    write_fragments(directory / "fragments.tsv.gz", genome, landscape, nuclei, 0)


def compute_output_digests(directory: Path) -> dict[str, str]:
    """Hash every published output, except gzip headers (timestamps) and output records."""
    checksums = {}
    for path in [*directory.glob("imported/**/*"), *directory.glob("results/**/*")]:
        if path.is_file() and not any(
            part.endswith((".partial", ".epiweave")) for part in path.parts
        ):
            content = path.read_bytes()
            content = gzip.decompress(content) if path.suffix == ".gz" else content
            checksums[str(path.relative_to(directory))] = hashlib.sha256(content).hexdigest()
    return checksums


def snapshot_directory(directory: Path) -> dict[Path, tuple[int, bytes]]:
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in directory.iterdir()}


def start_workflow(project: Path, *arguments: str) -> psutil.Popen:
    """Start Snakemake. Its log is outside the project's tmpfs, which may be full."""
    command = [sys.executable, "-m", "snakemake", "-s", CHECKOUT / "Snakefile", "-d", project]
    with open(project.parent.with_suffix(".log"), "a") as log:
        return psutil.Popen([*command, *arguments, "--cores", str(CORES)], stdout=log, stderr=log)


def create_fault_project(project: Path) -> Path:
    path = project.parents[1] / "inputs/fragments.tsv.gz"
    return create_project(project, [{"sample": "s", "assay": "atac", "path": path}])


def count_started_jobs(project: Path) -> int:
    return len(list(project.glob("logs/**/*.log")))


def is_writing(project: Path) -> bool:
    with suppress(FileNotFoundError):
        return any(project.glob("[ir]*/**/.*.partial/*"))
    return False


def wait_until(
    run: psutil.Popen, condition: Callable[[], object], poll_interval: float = 0.1
) -> None:
    while run.poll() is None and not condition():
        time.sleep(poll_interval)


def wait_for_injection_time(run: psutil.Popen, project: Path, job: int, delay: float, rng) -> None:
    """Wait up to `delay` after job number `job` starts; in 50% of calls, also for a write."""
    wait_until(run, lambda: count_started_jobs(project) >= job)
    deadline = time.monotonic() + rng.uniform(0, delay)
    wait_until(run, lambda: time.monotonic() > deadline)
    if rng.random() < 0.5:
        wait_until(run, lambda: is_writing(project), 0.02)


@dataclass(frozen=True)
class ReferenceRun:
    digests: dict[str, str]
    n_jobs: int
    seconds: float

    def assert_matches(self, project: Path, *, is_complete: bool) -> None:
        actual_digests = compute_output_digests(project)
        names = actual_digests.keys() | (self.digests.keys() if is_complete else set())
        mismatches = sorted(
            name for name in names if actual_digests.get(name) != self.digests.get(name)
        )
        assert not mismatches, f"{project}: outputs differ from the reference run: {mismatches}"
        assert not (is_complete and list(project.rglob("*.partial"))), (
            f"{project}: staging files remain"
        )


def run_with_faults(
    disk: Path, faults: list[Fault], reference: ReferenceRun, seed: str
) -> list[Fault]:
    """Return the faults that were not injected because the run finished first."""
    rng, faults = random.Random(seed), list(faults)
    project = create_fault_project(disk / "project")
    for job in sorted(rng.randint(0, reference.n_jobs) for _ in faults):
        run = start_workflow(project)
        wait_for_injection_time(run, project, job, reference.seconds / reference.n_jobs, rng)
        if run.poll() is not None:
            assert run.returncode == 0, f"{project} failed without a fault"
            break
        faults[-1](run, project)
        status = run.wait()
        (project / "filler").unlink(missing_ok=True)
        if status == 0:
            break
        reference.assert_matches(project, is_complete=False)
        assert start_workflow(project, "--unlock").wait() == 0, f"{project} could not be unlocked"
        print(
            f"{disk.name}: {faults.pop().__name__}, {len(compute_output_digests(project))} files",
            flush=True,
        )
    assert start_workflow(project).wait() == 0, f"{project} could not be finished"
    reference.assert_matches(project, is_complete=True)
    print(f"{disk.name}: finished, with every file identical", flush=True)
    return faults


def run_trial(disk: Path, faults: list[Fault], reference: ReferenceRun, seed: int) -> int:
    """Return the number of runs needed to inject all `faults`."""
    disk.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=50m", "disk", disk], check=True)
    n_runs = 0
    while faults:
        faults = run_with_faults(disk, faults, reference, f"{seed} {disk.name} {n_runs}")
        n_runs += 1
    return n_runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--per-run", type=int, default=1, help="faults injected per run")
    parser.add_argument("--at-once", type=int, default=1, help="concurrent projects")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    directory, step = arguments.directory.resolve(), arguments.per_run
    write_inputs(directory / "inputs")
    inputs = snapshot_directory(directory / "inputs")

    project, start_time = create_fault_project(directory / "unbroken/project"), time.monotonic()
    assert start_workflow(project).wait() == 0
    reference = ReferenceRun(
        compute_output_digests(project), count_started_jobs(project), time.monotonic() - start_time
    )

    faults = list(Counter(FAULTS).elements())
    random.Random(arguments.seed).shuffle(faults)
    with ThreadPoolExecutor(arguments.at_once) as pool:
        trials = [
            pool.submit(
                run_trial, directory / f"{n}", faults[n : n + step], reference, arguments.seed
            )
            for n in range(0, len(faults), step)
        ]
        n_runs = sum(future.result() for future in trials)
    assert snapshot_directory(directory / "inputs") == inputs, "an input was modified"
    print(f"{len(faults)} faults in {n_runs} runs, each ending in the same", end=" ")
    print(f"{len(reference.digests)} files. The inputs are untouched.")


if __name__ == "__main__":
    main()
