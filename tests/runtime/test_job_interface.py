"""The settings types and file names that a rule script receives."""

import ast
from pathlib import Path

import pytest

from epiweave import settings
from epiweave.io.results.rule_files import Files
from epiweave.runtime.settings.type_generation import generate_settings_module


def test_settings_types_match_schema():
    """If this fails, run `python -m epiweave.runtime.settings.manual`."""
    stored_tree = ast.parse(Path(settings.__file__).read_text())
    assert ast.dump(stored_tree) == ast.dump(ast.parse(generate_settings_module()))


def test_files_distinguish_absent_file_from_misspelt_name():
    files = Files({"counts": "counts.h5ad", "genes": []})
    assert files.counts == Path("counts.h5ad")
    assert files.get_paths("genes") == []
    assert files.read_optional("genes", Path.read_text) is None
    with pytest.raises(AttributeError, match="'gene', only: counts, genes"):
        files.get_paths("gene")
    with pytest.raises(AttributeError, match="'gene'"):
        files.read_optional("gene", Path.read_text)
