"""Removal of the outputs that the current settings no longer produce."""

import logging
from collections.abc import Mapping
from pathlib import Path

from epiweave.runtime.outputs.records import RecordStore, compute_checksum, list_recorded_outputs

log = logging.getLogger(__name__)


def remove_obsolete_files(checksums: Mapping[str, str], root: Path) -> None:
    """Remove each file that still has its checksum, then its record and emptied directories."""
    removed = [Path(path) for path in checksums if compute_checksum(Path(path)) == checksums[path]]
    for file in removed:
        file.unlink()
        log.info("removed %s", file)
    parents = {parent for file in removed for parent in file.parents if root in parent.parents}
    for directory in sorted(parents, reverse=True):
        (directory / ".snakemake_timestamp").unlink(missing_ok=True)
        if not directory.is_symlink() and not any(directory.iterdir()):
            directory.rmdir()
    for output in {*removed, *parents}.intersection(list_recorded_outputs(root)):
        if not output.exists():
            RecordStore([root]).get_record_path(output).unlink()
