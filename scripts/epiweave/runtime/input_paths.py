"""The files and directories that a project names as inputs."""

import os
from collections.abc import Iterator
from pathlib import Path

from epiweave.io.input_formats import find_mtx_companions, list_visible_files
from epiweave.runtime.project import Project
from epiweave.runtime.sample_sheet import DEMO_DIRECTORY, Sample


def resolve_input_paths(project: Project) -> dict[Path, Path]:
    """Map each input's resolved path to the path as given. The demo's inputs are our outputs."""
    paths = [path for sample in project.samples for path in _list_sample_paths(sample)]
    paths += _find_setting_paths(project.settings)
    if project.settings["demo"]:
        paths = [path for path in paths if DEMO_DIRECTORY not in path.parents]
    return {path.resolve(): path for path in paths}


def _list_sample_paths(sample: Sample) -> Iterator[Path]:
    yield from filter(None, [sample.path, sample.barcodes, sample.translation])
    if sample.path.is_dir():
        yield from filter(Path.is_symlink, list_visible_files(sample.path))
    elif ".mtx" in sample.path.suffixes:
        yield from find_mtx_companions(sample.path)


def _find_setting_paths(value: object) -> Iterator[Path]:
    """Treat every string that names a file as an input, so that no new setting can be missed."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _find_setting_paths(item)
    elif isinstance(value, str) and os.path.isfile(path := os.path.expanduser(value)):
        yield Path(path)
