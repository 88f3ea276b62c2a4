"""Shared code knows an assay only through the `Assay` protocol."""

import ast
import inspect
import re

import pytest

from epiweave.assays.protocol import Assay
from epiweave.assays.registry import ASSAYS
from epiweave.differential.comparison import TESTS
from epiweave.runtime.settings.schema import load_schema
from projects import CHECKOUT

NAME = "|".join(ASSAYS)
# A quoted name or path prefix. `settings["NAME"]` reads a settings section, and is no branch.
ASSAY_LITERAL = re.compile(rf"""(?<!settings\[)["'](?:{NAME})["']""")
# The assays' own code, and analyses that are defined on particular assays.
ASSAY_SPECIFIC_PATH = re.compile(
    rf"\b({NAME}|simulation|regulation|links|motifs|tracks|covariation)(/|\.smk|\.py)"
)
EXEMPT_FILES = {
    "scripts/epiweave/settings.py",  # generated from the schema
    "scripts/epiweave/runtime/settings/schema.py",  # the order of the manual's sections
    "scripts/epiweave/runtime/sample_sheet.py",  # a `multiome` row is RNA and ATAC
    "scripts/epiweave/report/summary/skipped_analyses.py",  # the inputs of regulation
}


def read_sources():
    paths = [*CHECKOUT.glob("scripts/**/*.py"), *CHECKOUT.glob("rules/**/*.smk")]
    return {str(path.relative_to(CHECKOUT)): path.read_text() for path in paths}


def test_shared_code_names_no_assay():
    shared_sources = {
        path: source
        for path, source in read_sources().items()
        if path not in EXEMPT_FILES and not ASSAY_SPECIFIC_PATH.search(path)
    }
    assert len(shared_sources) > 200
    assert [path for path, source in shared_sources.items() if ASSAY_LITERAL.search(source)] == []


def test_assay_literal_pattern_matches_branches():
    assert ASSAY_LITERAL.search('if assay == "atac":')
    assert ASSAY_LITERAL.search('{"rna": 1}[assay]')
    assert not ASSAY_LITERAL.search('settings["rna"]["controls"]')


@pytest.mark.parametrize(
    ("key", "reader"), [("values", "assays/values.py"), ("missing_values", "embedding/profiles.py")]
)
def test_matrix_metadata_has_one_reader(key, reader):
    pattern = re.compile(rf'(?<!`)uns(\.get\("{key}"|\["{key}"\](?! = ))|"{key}" in \S*uns')
    readers = [path for path, source in read_sources().items() if pattern.search(source)]
    assert readers == [f"scripts/epiweave/{reader}"]


def test_only_report_reads_provenance_settings():
    readers = {path for path, source in read_sources().items() if "parse_step_settings" in source}
    assert {path for path in readers if not path.startswith("scripts/epiweave/report/")} == {
        "scripts/epiweave/io/results/provenance.py"
    }


def list_required_members():
    """Return the protocol's attributes without a default, and its methods without a body."""
    (definition,) = ast.parse(inspect.getsource(Assay)).body
    return [
        node.name if isinstance(node, ast.FunctionDef) else node.target.id
        for node in definition.body
        if (isinstance(node, ast.FunctionDef) and len(node.body) == 1)
        or (isinstance(node, ast.AnnAssign) and node.value is None)
    ]


@pytest.mark.parametrize("assay", ASSAYS.values(), ids=ASSAYS)
def test_assay_declaration_is_complete_and_matches_schema(assay):
    required_members = list_required_members()
    assert {"title", "compute_final_values"} <= set(required_members) <= set(vars(type(assay)))
    qc_schema = load_schema()["properties"][assay.name]["properties"]["qc"]["properties"]
    metric_settings = {metric.setting for metric in assay.qc_metrics} - {None}
    assert {assay.depth_setting, *assay.cell_calling_settings, *metric_settings} <= set(qc_schema)
    assert all(test in TESTS[scale] for scale, test in assay.default_tests.items())
