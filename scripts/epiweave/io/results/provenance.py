"""Provenance records in `uns`: each step's settings, library versions and removal counts."""

import json
import sys
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from epiweave import __version__

_LIBRARIES = ["anndata", "numpy", "scipy", "pandas", "numba", "pysam", "igraph", "MACS3"]
_LIBRARIES += ["harmonypy", "pydeseq2", "scanpy", "bbknn"]


def add_provenance_step(
    uns: Mapping[str, Any], step: str, settings: object, removed: Mapping[str, int] | None = None
) -> dict[str, Any]:
    """Return a copy of `uns` with `step` appended to its provenance."""
    previous_steps = uns.get("provenance", {})
    record = {
        "order": len(previous_steps),
        "settings": json.dumps(settings),
        "versions": _collect_versions(),
        "removed": {reason.replace("/", " "): int(n) for reason, n in (removed or {}).items()},
    }
    return {**uns, "provenance": {**previous_steps, step: record}}


def append_provenance(uns: Mapping[str, Any], other_uns: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `uns` with the steps of `other_uns` appended to its provenance."""
    steps = dict(uns["provenance"])
    for step, record in other_uns["provenance"].items():
        steps[step] = record | {"order": len(steps)}
    return {**uns, "provenance": steps}


def merge_sample_provenance(
    samples: Mapping[str, Mapping[str, Any]],
    step: str,
    settings: Mapping[str, object],
    removed: Mapping[str, int],
) -> dict[str, Any]:
    """Return a `uns` with the records `samples`, and a first `step` that quotes their settings."""
    by_name = {sample["name"]: parse_step_settings(sample) for sample in samples.values()}
    return add_provenance_step(
        {"samples": samples}, step, {**settings, "samples": by_name}, removed
    )


def parse_step_settings(uns: Mapping[str, Any]) -> dict[str, Any]:
    """Return each step's settings, for the report to quote. They are no input of a computation."""
    return {step: json.loads(record["settings"]) for step, record in uns["provenance"].items()}


def _collect_versions() -> dict[str, str]:
    versions = {"epiweave": __version__, "python": sys.version.split()[0]}
    return versions | {name: version(name) for name in _LIBRARIES if name in sys.modules}
