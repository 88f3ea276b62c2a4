from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from cell_tables import add_columns, make_cells
from epiweave.errors import InputError
from epiweave.qc.metadata.cell_table import filter_cells_by_metadata, has_value, join_samples
from epiweave.qc.metadata.columns import COMPUTED_COLUMNS, rename_reserved_columns, select_grouping
from epiweave.runtime.metadata import get_column_types
from epiweave.runtime.project import Project
from epiweave.runtime.settings.yaml_literals import restore_spellings


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_table(text):
    Path("cells.csv").write_text(text)
    return Path("cells.csv")


def read_column(values, separator="\t", adjacent_value="a", **column_types):
    barcodes = [f"c{index}" for index in range(len(values))]
    rows = [
        ("barcode", "x", "y"),
        *((b, v, adjacent_value) for b, v in zip(barcodes, values, strict=True)),
    ]
    path = write_table("".join(separator.join(row) + "\n" for row in rows))
    cells, ambiguities = add_columns(make_cells(a=barcodes), path=path, column_types=column_types)
    return cells["x"], ambiguities.get("x")


@pytest.mark.parametrize(
    "labels", [["2.1", "2.2", "2.10"], ["1E2", "10E1"], ["2,1", "2,10"], ["1,2", "B"], ["01", "1"]]
)
@pytest.mark.parametrize("separator", ["\t", ";"])
def test_labels_preserve_spelling(labels, separator):
    column, _ = read_column(labels, separator)
    assert column.tolist() == labels
    assert has_value(column, labels[-1:]).tolist() == [label == labels[-1] for label in labels]


@pytest.mark.parametrize(
    ("values", "separator", "expected"),
    [
        (["11000", "12 500", "13\N{NARROW NO-BREAK SPACE}000"], ",", [11000, 12500, 13000]),
        (["1.234,5", "1,400", "2"], ";", [1234.5, 1.4, 2]),
        (["12.500", "0.25"], ";", [12.5, 0.25]),
        (["12.500", "1.300.000"], ";", [12500, 1300000]),
        (["12,500", "1,234.5"], "\t", [12500, 1234.5]),
        (["12.500", "3"], ",", [12.5, 3]),
        (["0.00", "-0.00", "1e-3"], ",", [0, 0, 0.001]),
    ],
)
def test_numbers_are_parsed_in_any_locale(values, separator, expected):
    column, reason = read_column(values, separator)
    assert (column.tolist(), reason) == (expected, None)


@pytest.mark.parametrize(
    ("values", "separator", "adjacent_value", "message"),
    [
        (["0,5", "12.500"], ";", "a", "'12.500' (cells.csv, line 3) could have a thousands"),
        (["900", "12.500"], ";", "a", "'12.500' (cells.csv, line 3) could have a thousands"),
        (["900", "12.500"], "\t", "0,5", "'12.500' (cells.csv, line 3) could have a thousands"),
        (["900", "12,500"], "\t", "a", "'12,500' (cells.csv, line 3) could have a thousands"),
        (["1.5", "2.5", "3 mg"], ",", "a", "'3 mg' (cells.csv, line 4) is not a number"),
    ],
)
def test_invalid_number_is_reported_with_its_line(values, separator, adjacent_value, message):
    column, reason = read_column(values, separator, adjacent_value)
    assert column.tolist() == values
    assert message in reason
    with pytest.raises(InputError) as error:
        read_column(values, separator, adjacent_value, x="number")
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("values", "is_ambiguous"),
    [
        (["1", "2", "3"] * 4, True),
        (["1.0", "2.0", "3.0", "NA"] * 4, True),
        (["1.5", "Inf"], True),
        (["0", "1"] * 4, False),
        (["b1", "b2", "b3"] * 4, False),
        (["08", "09", "10", "11", "12"] * 4, False),
        (["0.5", "1", "2"] * 4, False),
        (list(map(str, range(1000, 1012))), False),
    ],
)
def test_repeated_integers_need_a_declared_type(values, is_ambiguous):
    assert bool(read_column(values)[1]) == is_ambiguous
    column, reason = read_column(values, X="category")
    assert (column.dropna().tolist(), reason) == ([v for v in values if v != "NA"], None)


def test_declared_number_is_not_ambiguous():
    column, reason = read_column(["01", "2", "3"] * 4, x="number")
    assert (column.tolist(), reason) == ([1, 2, 3] * 4, None)


def test_sheet_and_table_fill_missing_values():
    sheet = [{"condition": "x", "day": "1"}, {"condition": "y", "day": "2"}, {"condition": ""}]
    path = write_table("barcode,condition,day\nA,x,1.0\nB,,1.0\nD,z,2.0\n")
    cells, _ = add_columns(make_cells(a="AB", b="C", c="D"), sheet, path)
    assert cells["condition"].tolist() == ["x", "x", "y", "z"]
    assert cells["day"].tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize(("first", "second"), [("drug", "control"), ("2.1", "2.10")])
def test_conflict_between_sheet_and_table_is_an_error(first, second):
    path = write_table(f"barcode,x\nA,{first}\nB,{second}\n")
    with pytest.raises(InputError, match=f"line 3: .*a:B has '{second}' here and '{first}' in the"):
        add_columns(make_cells(a="AB"), [{"x": first}], path)


def test_empty_droplet_of_another_sample_is_no_conflict():
    cells = make_cells(a="A", b="AB").assign(status=["kept", "empty", "kept"])
    cells, _ = add_columns(cells, [{"x": "p"}, {"x": "q"}], write_table("barcode,x\nA,p\n"))
    assert cells["x"].tolist() == ["p", "q", "q"]


def test_h5ad_columns_are_merged_and_unified():
    first = pd.DataFrame({"batch": [1], "score": np.float32(0.1), "donor": "d1"}, ["A"])
    second = pd.DataFrame({"batch": pd.Categorical(["1", "2"])}, ["B", "C"])
    cells = join_samples({"a": first, "b": second}).assign(status="kept")
    path = write_table("barcode,score\nA,0.1\nB,0.5\n")
    merged, _ = add_columns(cells, [{"donor": ""}, {"donor": "d2"}], path)
    assert merged["batch"].tolist() == ["1", "1", "2"]
    assert merged["donor"].tolist() == ["d1", "d2", "d2"]
    np.testing.assert_allclose(merged["score"], [0.1, 0.5, np.nan])
    with pytest.raises(InputError, match="'d3' here and 'd1' in h5ad obs of a:A"):
        add_columns(cells, [{"donor": "d3"}, {"donor": "d2"}])


def test_renamed_column_does_not_replace_another():
    table = pd.DataFrame(columns=["depth", "depth_given", "a/b"])
    expected = ["depth_given_given", "depth_given", "a_b"]
    assert list(rename_reserved_columns(table, COMPUTED_COLUMNS)) == expected


def test_user_sample_column_does_not_merge_replicates():
    cells = make_cells(a="AB", b="CD", c="EF").assign(sample_given=["0", "0", "0", "0", "p", "q"])
    assert select_grouping(cells, "sample", "").tolist() == ["a", "a", "b", "b", "p", "q"]


def test_keep_rejects_another_spelling_of_a_label():
    cells = make_cells(a="AB").assign(dose=pd.Categorical(["0.50", "1.0"]))
    assert filter_cells_by_metadata(cells, {"dose": [1]}, "keep")["status"].tolist()[1] == "kept"
    with pytest.raises(InputError, match=r"has the label '0.50', not 0.5"):
        filter_cells_by_metadata(cells, {"dose": [0.5, 1]}, "keep")


def test_yaml_labels_preserve_spelling():
    text = (
        "contrasts: {c: {a: 2.10, b: 2.20}}\n"
        "trajectory: {root: {value: NO}, min_prominence: 0.10}\n"
        "rna: {qc: {filter_cells: no, keep: {x: [2.10, 3, TRUE, 2024-05-01], y: 1_000}}}\n"
    )
    Path("base.yaml").write_text(text)
    Path("override.yaml").write_text("contrasts: {c: {b: 2.2}}\n")
    assert restore_spellings(yaml.safe_load(text), ["base.yaml", "override.yaml"]) == {
        "contrasts": {"c": {"a": "2.10", "b": 2.2}},
        "trajectory": {"root": {"value": "NO"}, "min_prominence": 0.1},
        "rna": {
            "qc": {
                "filter_cells": False,
                "keep": {"x": ["2.10", 3, True, "2024-05-01"], "y": "1_000"},
            }
        },
    }


def test_yaml_key_that_would_change_is_rejected():
    Path("base.yaml").write_text(text := "annotation: {markers: {2.1: [A], 2.10: [B]}}")
    with pytest.raises(InputError, match=r"Write it in quotes: '2\.10'"):
        restore_spellings(yaml.safe_load(text), ["base.yaml"])


def test_column_types_infer_category_for_labels_altered_by_parsing():
    Path("a.tsv").touch()
    Path("samples.csv").write_text("sample;assay;path;day;max_mito_fraction\na;atac;a.tsv;1;0,25\n")
    write_table("barcode,stage\nA,2.10\nB,2.20\n")
    config = {"samples": "samples.csv", "cells": "cells.csv", "integration": {"batch": "day"}}
    project = Project.load(config | {"labels": "stage"})
    assert get_column_types(project.settings, project.samples) == {"stage": "category"}
    assert project.samples[0].overrides == {"max_mito_fraction": 0.25}
    with pytest.raises(InputError, match=r"column_types: .*Change it to 'stage'"):
        Project.load(config | {"column_types": {"stge": "number"}})
