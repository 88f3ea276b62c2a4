"""Digests of what a rule's script runs: library modules, resources and installed distributions."""

import hashlib
import re
import sys
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib import metadata
from pathlib import Path

_LIBRARY_IMPORT = re.compile(r"^\s*from epiweave([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_TOP_LEVEL_IMPORT = re.compile(r"^ *(?:import|from(?= \S+ import )) (\w+)", re.MULTILINE)
# metadata.packages_distributions() gives this mapping, but adds 0.7 s to every run.
_DISTRIBUTION_NAMES = {"sklearn": "scikit-learn", "umap": "umap-learn", "yaml": "pyyaml"}


@cache
def compute_code_digest(script: Path, workflow_directory: Path, *, uses_conda: bool) -> str:
    """Digest `script`, the modules that it imports transitively, their data files and libraries.

    With `uses_conda`, jobs do not run in this environment, so the pins replace its versions.
    """
    package = workflow_directory / "scripts/epiweave"
    modules = _compute_closure([script], partial(find_imported_modules, package))
    files = [script, *sorted(modules - {script}), *_find_data_files(modules, workflow_directory)]
    if uses_conda:
        environment = _read_file(workflow_directory / "envs/environment.yaml")
    else:
        environment = repr((sys.version_info[:2], find_library_versions(modules))).encode()
    return hashlib.sha256(b"".join([*map(_read_file, files), environment])).hexdigest()[:16]


@cache
def find_imported_modules(package: Path, file: Path) -> frozenset[Path]:
    candidates = []
    for module, names in _LIBRARY_IMPORT.findall(_read_file(file).decode()):
        base = package.joinpath(*module.split("."))
        candidates += [
            base.with_suffix(".py"),
            base / "__init__.py",
            *(base / f"{name}.py" for name in re.findall(r"\w+", names)),
        ]
    return frozenset(filter(Path.is_file, candidates))


def find_library_versions(modules: Iterable[Path]) -> dict[str, str | None]:
    """Return the version of each distribution that `modules` require, or None if it is absent."""
    imported = {name for module in modules for name in _find_imported_distributions(module)}
    names = _compute_closure(imported, lambda name: _read_distribution(name)[1])
    return {name: _read_distribution(name)[0] for name in sorted(names)}


@cache
def _find_imported_distributions(module: Path) -> set[str]:
    names = set(_TOP_LEVEL_IMPORT.findall(_read_file(module).decode()))
    names -= {"epiweave", *sys.stdlib_module_names}
    return {_DISTRIBUTION_NAMES.get(name, name) for name in names}


@cache
def _read_distribution(name: str) -> tuple[str | None, list[str]]:
    """Return a distribution's version, and the names of its requirements other than extras."""
    try:
        fields = metadata.metadata(name)
    except metadata.PackageNotFoundError:
        return None, []
    requirements = [line for line in fields.get_all("Requires-Dist", []) if "extra ==" not in line]
    return fields["Version"], [re.split(r"[^\w.-]", line)[0] for line in requirements]


def _find_data_files(modules: set[Path], workflow_directory: Path) -> list[Path]:
    """List the entries of `resources/` that `modules` may read.

    `resources/NAME` belongs to the subpackage NAME if there is one, else to every script.
    Schemas are excluded, since their defaults reach a job through its settings.
    """
    package = workflow_directory / "scripts/epiweave"
    sources = set()
    for resource in workflow_directory.glob("resources/[!.]*"):
        owner = package / resource.name
        is_used = not owner.is_dir() or any(module.is_relative_to(owner) for module in modules)
        if is_used and resource.name != "schemas":
            sources.add(resource)
    paths = (path for source in sources for path in [source, *source.rglob("[!.]*")])
    return sorted(filter(Path.is_file, paths))


def _compute_closure[Node](
    start: Iterable[Node], get_successors: Callable[[Node], Iterable[Node]]
) -> set[Node]:
    reached = set(start)
    pending = list(reached)
    while pending:
        successors = set(get_successors(pending.pop())) - reached
        reached |= successors
        pending += successors
    return reached


@cache
def _read_file(file: Path) -> bytes:
    return file.read_bytes()
