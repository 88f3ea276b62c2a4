"""The library's imports follow the layering in docs/architecture.md."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

from epiweave.assays.registry import ASSAYS

LIBRARY = Path(__file__).parents[1] / "scripts/epiweave"
BELOW_ASSAYS = ["errors", "paths", "settings", "numerics", "genome", "io", "qc", "assays"]
ABOVE_ANALYSES = ["registry", "simulation", "report", "runtime", "cli"]


def get_layer(module_path):
    """Return the subpackage of a module path below `epiweave`.

    Each assay is its own layer, and so is their registry.
    """
    is_in_assay = module_path[0] == "assays" and (
        module_path[1].removesuffix(".py") in {*ASSAYS, "registry"}
    )
    return module_path[is_in_assay].removesuffix(".py")


def iterate_imports():
    """Yield each import's subpackage, imported name (split at dots) and file name."""
    for path in LIBRARY.rglob("*.py"):
        subpackage = get_layer(path.relative_to(LIBRARY).parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                names = [f"{node.module}.{alias.name}" for alias in node.names]
            else:
                continue
            yield from ((subpackage, name.split("."), path.name) for name in names)


def is_import_allowed(subpackage, imported):
    """Check the layer order. Unlisted subpackages are analyses, which may import each other."""
    if imported in (subpackage, "__version__"):
        return True
    if imported in ABOVE_ANALYSES:
        return subpackage in ABOVE_ANALYSES[ABOVE_ANALYSES.index(imported) :]
    if imported in BELOW_ASSAYS:
        return subpackage not in BELOW_ASSAYS[: BELOW_ASSAYS.index(imported)]
    if imported in ASSAYS:
        return subpackage in ABOVE_ANALYSES
    return subpackage not in {*BELOW_ASSAYS, *ASSAYS}


def test_imports_follow_layer_order():
    internal_imports = [
        (subpackage, get_layer(name[1:]), file)
        for subpackage, name, file in iterate_imports()
        if name[0] == "epiweave"
    ]
    assert len(internal_imports) > 500
    assert [edge for edge in internal_imports if not is_import_allowed(*edge[:2])] == []


def test_subpackage_imports_are_acyclic():
    order = TopologicalSorter()
    for subpackage, name, _ in iterate_imports():
        if name[0] == "epiweave" and get_layer(name[1:]) != subpackage:
            order.add(subpackage, get_layer(name[1:]))
    subpackages = list(order.static_order())  # raises CycleError
    assert (
        subpackages.index("numerics")
        < subpackages.index("embedding")
        < subpackages.index("clustering")
    )


def test_layer_check_rejects_upward_imports():
    forbidden = [("genome", "io"), ("atac", "rna"), ("atac", "embedding"), ("differential", "atac")]
    assert not any(
        is_import_allowed(*pair)
        for pair in [
            *forbidden,
            ("clustering", "report"),
            ("clustering", "registry"),
            ("report", "runtime"),
        ]
    )


def test_only_cli_imports_snakemake():
    assert {subpackage for subpackage, name, _ in iterate_imports() if name[0] == "snakemake"} <= {
        "cli"
    }
