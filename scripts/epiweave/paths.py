"""The location of the Snakefile and of the files that are installed beside it."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel contains the workflow in the package. A checkout contains the package in the workflow.
WORKFLOW = _PACKAGE / "workflow" if (_PACKAGE / "workflow").is_dir() else _PACKAGE.parents[1]
RESOURCES = WORKFLOW / "resources"
