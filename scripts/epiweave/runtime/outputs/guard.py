"""Checks of a job's outputs while the DAG is built, before Snakemake can delete any of them."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from epiweave.errors import InputError
from epiweave.runtime.job import LOG_HEADER
from epiweave.runtime.outputs import unrecorded as legacy_outputs
from epiweave.runtime.outputs.records import (
    RecordStore,
    compute_checksum,
    list_files,
    list_recorded_outputs,
)

_HINT = "Move that file, or set `pathvars` to write to another directory"


@dataclass(frozen=True)
class OutputGuard:
    """`input_paths` maps each input's resolved path to the path as given."""

    store: RecordStore
    input_paths: Mapping[Path, Path]
    is_dry_run: bool

    # Shared by all instances: each `use rule` of a module parses the Snakefile again.
    planned_outputs: ClassVar[set[Path]] = set()

    def register_job(self, outputs: Collection[Path], log: Path) -> None:
        """Raise InputError if running the job would replace an input or a foreign file."""
        self.planned_outputs.update(outputs)
        for path in [*outputs, log]:
            self._require_no_input(path)
        foreign_files = [file for path in outputs for file in self._find_foreign_files(path, log)]
        foreign_files += [file for file in list_files(log) if not _is_job_log(file)]
        if foreign_files:
            cause = "epiweave did not write this file, or it was modified since"
            raise InputError(foreign_files[0], f"{cause}, and a job would delete it", _HINT)

    def is_current(self, outputs: Collection[Path], stamp: str) -> bool:
        """True if `outputs` have `stamp`, and either all their files exist or none does.

        Snakemake recreates deleted intermediates only when another job needs them.
        """
        is_present = set()
        for output in outputs:
            record = self.store.read_record(output)
            if not record or record.stamp != stamp:
                return False
            is_present |= {(output / name).exists() for name in record.checksums}
        return len(is_present) <= 1

    def find_obsolete_files(self, root: Path, is_output: Callable[[Path], bool]) -> dict[str, str]:
        """Return the checksum of each file that we wrote under `root` and no planned job writes.

        `is_output` tells whether a path matches an output pattern of one of our rules.
        """
        outputs = set(list_recorded_outputs(root)) | {
            path
            for path in legacy_outputs.read_recorded_mtimes()
            if self.store.split_path(path)[0] == root and is_output(path)
        }
        return {
            str(file): compute_checksum(file)
            for output in sorted(outputs - self.planned_outputs)
            for file in self._list_verified_files(output)
            if file.resolve() not in self.input_paths
        }

    def _require_no_input(self, output: Path) -> None:
        # A file added to an input directory would be read as one of its cells.
        for path in [output, output.parent, *list_files(output)]:
            if input_path := self.input_paths.get(path.resolve()):
                cause = f"this input would be modified by the job that writes {output}"
                raise InputError(input_path, cause, _HINT)

    def _list_verified_files(self, output: Path) -> list[Path]:
        if not (record := self.store.read_record(output)):
            return legacy_outputs.list_verified_files(output) if os.path.lexists(output) else []
        return [
            file
            for file in list_files(output)
            if record.checksums.get(str(file.relative_to(output))) == compute_checksum(file)
        ]

    def _find_foreign_files(self, output: Path, log: Path) -> list[Path]:
        files = set(list_files(output)) - set(self._list_verified_files(output))
        if files and not self.store.read_record(output):
            for file in legacy_outputs.list_unverifiable_files(output, log, self.store):
                if not self.is_dry_run:
                    legacy_outputs.copy_to_backup(file, self.store)
                files.discard(file)
        return sorted(files)


def require_older_outputs(outputs: Collection[Path], trigger: Path) -> None:
    """Snakemake would not rerun a stale job whose `outputs` are all newer than `trigger`."""
    files = [file for output in outputs for file in list_files(output)]
    if files and min(file.stat().st_mtime for file in files) > trigger.stat().st_mtime:
        cause = "this output is stale, but its modification time is in the future"
        raise InputError(files[0], cause, "Reset the times of the results with `touch`")


def _is_job_log(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        first_line = stream.readline(200)
    is_started = first_line.rstrip().endswith(LOG_HEADER.encode())
    return not first_line or is_started or legacy_outputs.is_legacy_log(file)
