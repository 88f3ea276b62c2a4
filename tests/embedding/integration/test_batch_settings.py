import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from epiweave.errors import InputError
from epiweave.io.results.provenance import add_provenance_step
from epiweave.qc.metadata.batches import get_batch_labels, validate_batch_column
from epiweave.qc.subset import apply_subset
from epiweave.report.sections.integration import generate_batch_warnings
from epiweave.runtime.project import Project
from epiweave.runtime.settings.validation import complete_settings
from epiweave.runtime.subset import build_subset_pathvars, select_inherited_settings
from projects import write_project

SUBSET = {"name": "t_cells", "keep": {"cluster": [1]}}


@pytest.fixture
def project_loader(tmp_path, monkeypatch):
    """Loader for a project of three samples, two of them paired, with an existing RNA result."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results").mkdir()
    (tmp_path / "results/rna.h5ad").touch()
    for sample in "ab":
        (tmp_path / f"{sample}.h5").touch()
    pairs = [("a", "rna"), ("a", "atac"), ("b", "atac")]
    rows = [{"sample": s, "assay": a, "path": f"{s}.h5", "donor": "x"} for s, a in pairs]
    write_project(tmp_path, rows)
    return lambda **settings: Project.load({"samples": "config/samples.tsv", **settings})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"integration": {"batch": "doner"}}, "integration.batch.*Change it to 'donor'"),
        ({"integration": {"method": "scvi"}}, "Give harmony or bbknn"),
        ({"subset": SUBSET}, "subset.assay.*Give one of 'rna', 'atac'"),
        ({"subset": SUBSET | {"assay": "atac"}}, "atac.h5ad does not exist. Finish the parent"),
        ({"subset": SUBSET | {"assay": "rna", "parent": "t_cells"}}, "equals subset.name"),
        ({"subset": SUBSET | {"name": ".."}}, "subset.name"),
        ({"subset": SUBSET | {"omit": ["sample"]}}, "sample is not set. Change it to 'samples'"),
    ],
)
def test_project_load_rejects_invalid_integration_and_subset_settings(
    project_loader, settings, message
):
    with pytest.raises(InputError, match=message):
        project_loader(**settings)


def test_subset_keeps_paired_samples(project_loader):
    samples = project_loader(subset=SUBSET | {"assay": "rna"}).samples
    assert [(sample.name, sample.assay) for sample in samples] == [("a", "rna"), ("a", "atac")]


def test_subset_does_not_inherit_cluster_settings():
    overrides = {"subset": SUBSET | {"omit": ["labels"]}, "clustering": {"drop": {"atac": [1]}}}
    contrasts = {name: {"column": name, "a": 1, "b": 2} for name in ("cluster", "dose")}
    merged = overrides | {"samples": "s", "labels": "type", "contrasts": contrasts}
    merged["clustering"] = {"method": "ward", "drop": {"rna": [3], "atac": [1]}}
    assert select_inherited_settings(merged, overrides) == {
        "subset": overrides["subset"],
        "samples": "s",
        "contrasts": {"dose": contrasts["dose"]},
        "clustering": {"method": "ward", "drop": {"atac": [1]}},
    }


def test_subset_reimports_when_import_settings_differ():
    parent = {"samples": "s", "pathvars": {"results": "out"}}
    same = complete_settings(parent | {"subset": SUBSET, "rna": {"n_variable": 500}})
    other = complete_settings(parent | {"subset": SUBSET, "rna": {"values": "log"}})
    directories = {"results": "out/subsets/t_cells", "logs": "logs/subsets/t_cells"}
    assert build_subset_pathvars(same, parent) == directories
    assert build_subset_pathvars(other, parent) == directories | {
        "imported": "imported/subsets/t_cells"
    }


def test_subset_selects_cells_by_parent_columns():
    cells = pd.DataFrame({"status": ["kept"] * 4 + ["doublet"]}, list("abcde"))
    parent = pd.DataFrame({"cluster": list("1122"), "type": list("TBTT")}, list("abce"))
    cells = cells.assign(sample="s", barcode=cells.index + "-1").rename(lambda name: f"s:{name}-1")
    parent = parent.assign(sample="s", barcode=parent.index).rename(lambda name: f"s:{name}")
    selected = apply_subset(cells, parent, {"Cluster": [1, 2], "type": ["T"]})
    outside = "not in the subset"
    assert list(selected["status"]) == ["kept", outside, "kept", outside, "doublet"]
    assert list(selected["parent_cluster"].dropna()) == list("1122")
    with pytest.raises(InputError, match=r"has cluster '9'\. Use '1', '2'"):
        apply_subset(cells, parent, {"cluster": [1, 9]})
    with pytest.raises(InputError, match="no cell of the parent run has all"):
        apply_subset(cells, parent, {"cluster": [2], "type": ["B"]})


def test_batch_column_accepts_codes_and_rejects_continuous_values():
    cells = pd.DataFrame({"plate": [1.0] * 50 + [2.0] * 2 + [np.nan], "age": np.arange(53) / 7})
    assert list(get_batch_labels(cells, "Plate").unique()) == ["1", "2", "no batch given"]
    validate_batch_column(cells, {"batch": "plate"})
    with pytest.raises(InputError, match="'age' has 53 values among 53 cells"):
        validate_batch_column(cells, {"batch": "age"})


def collect_batch_warnings(samples, clusters, **settings):
    cells = pd.DataFrame({"sample": samples, "cluster": clusters}, dtype="category").rename(str)
    data = AnnData(obs=cells, uns=add_provenance_step({}, "embed", settings))
    return " ".join(generate_batch_warnings("rna", data))


def test_report_emits_batch_warnings():
    samples, mixed = ["a"] * 50 + ["b"] * 50, [1, 2] * 50
    section = {"integration": {"batch": "sample"}}
    assert "clusters separate by sample: a and b" in collect_batch_warnings(samples, samples)
    assert "still separate by batch" in collect_batch_warnings(samples, samples, **section)
    assert (
        collect_batch_warnings(samples, mixed)
        == collect_batch_warnings(samples, mixed, **section)
        == ""
    )
    assert collect_batch_warnings(samples, [3] * 20 + mixed[20:]) == ""
    assert "not integrated" in collect_batch_warnings(["a"] * 100, mixed, **section)
    assert "cell types: 'c'" in collect_batch_warnings([*samples[2:], "c", "c"], mixed, **section)
    assert "2 rna cells have no" in collect_batch_warnings(
        [*samples[2:], None, None], mixed, **section
    )
