"""`epiweave init` and `epiweave run`."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from epiweave import __version__
from epiweave.paths import WORKFLOW


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        # Replace this process, so that signals reach Snakemake.
        snakemake = [sys.executable, "-m", "snakemake", "-s", str(WORKFLOW / "Snakefile")]
        os.execv(sys.executable, [*snakemake, *sys.argv[2:]])
    parser = argparse.ArgumentParser(prog="epiweave", description="Single-cell epigenomics.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="run the project in this directory; arguments go to Snakemake")
    init = commands.add_parser("init", help="write a new project's settings and sample sheet")
    init.add_argument("directory", type=Path, nargs="?", default=Path())
    init.add_argument("--demo", action="store_true", help="write the simulated demo instead")
    arguments = parser.parse_args()
    write_project(arguments.directory, demo=arguments.demo)


def write_project(directory: Path, *, demo: bool) -> None:
    target, bundled_config = directory / "config", WORKFLOW / "config"
    source = bundled_config if demo else bundled_config / "template"
    copies = {source / name: target / name for name in ("config.yaml", "samples.tsv")}
    for file in [bundled_config / "README.md", *bundled_config.glob("profiles/*/*")]:
        copies[file] = target / file.relative_to(bundled_config)
    if existing_files := [destination for destination in copies.values() if destination.exists()]:
        sys.exit(f"{existing_files[0]} exists, and nothing was written. Choose another directory.")
    for file, destination in copies.items():
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, destination)
    next_step = "" if demo else "fill in config/samples.tsv and config/config.yaml, then "
    print(f"Wrote {target}. In {directory}, {next_step}run: epiweave run --cores 4")
