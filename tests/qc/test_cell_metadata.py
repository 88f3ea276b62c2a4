import anndata
import pytest

from cell_tables import add_columns, make_cells
from epiweave.errors import InputError
from epiweave.io.results.h5ad import write_result
from epiweave.qc.metadata.cell_table import filter_cells_by_metadata


def build_cells(**samples):
    return add_columns(make_cells(**samples), [{"donor": f"0{n}"} for n in range(len(samples))])[0]


@pytest.fixture
def join_metadata(tmp_path):
    def join_table(cells, table):
        (tmp_path / "cells.csv").write_text(table)
        return add_columns(cells, path=tmp_path / "cells.csv")[0]

    return join_table


def test_metadata_distinguishes_barcodes_by_sample(join_metadata):
    cells = build_cells(a=["AC-1", "GT-1"], b=["AC-1"])
    assert cells["donor"].to_dict() == {"a:AC-1": "00", "a:GT-1": "00", "b:AC-1": "01"}
    table = "sample,barcode,type\nb,AC-1,T\na,AC-1,B\n"
    assert join_metadata(cells, table)["type"].dropna().to_dict() == {"a:AC-1": "B", "b:AC-1": "T"}
    with pytest.raises(InputError, match=r"'AC-1' are cells of more than one sample.*'a', 'b'"):
        join_metadata(cells, "barcode,type\nAC-1,T\n")


@pytest.mark.parametrize(("data_suffix", "table_suffix"), [("-1", ""), ("", "-1")])
def test_metadata_ignores_one_sided_barcode_suffix(join_metadata, data_suffix, table_suffix):
    table = f"barcode,type\nGT{table_suffix},T\nAC{table_suffix},B\n"
    assert list(
        join_metadata(build_cells(a=[f"AC{data_suffix}", f"GT{data_suffix}"]), table)["type"]
    ) == ["B", "T"]


@pytest.mark.parametrize(
    ("barcodes", "rows", "message"),
    [
        (["AC-1", "AC-2"], "AC,T", "'AC-1', 'AC-2' are ambiguous"),
        (["AC-1"], "AC-2,T", r"none of its barcodes \('AC-2'\) is in the data \('AC-1'\)"),
        (["AC-1"], "", "no row has a barcode"),
        (["AC-1"], "AC-1,T\nAC-1,B", "conflicting rows"),
    ],
)
def test_metadata_rejects_ambiguous_barcodes(join_metadata, barcodes, rows, message):
    with pytest.raises(InputError, match=message):
        join_metadata(build_cells(a=barcodes), f"barcode,type\n{rows}\n")


def test_metadata_with_mixed_and_missing_values_is_writable(join_metadata, tmp_path):
    table = "barcode,age,CD4/CD8,cluster,blank\nA,3,1,x,\nB,NA,<b>high</b>,y,\nC,4.5,,y,\n"
    write_result(
        anndata.AnnData(obs=join_metadata(build_cells(a=list("ABCD")), table)), tmp_path / "x"
    )
    cells = anndata.read_h5ad(tmp_path / "x").obs.set_index("barcode")
    assert cells["age"].dropna().to_dict() == {"A": 3, "C": 4.5}
    assert cells["CD4_CD8"].dropna().to_dict() == {"A": "1", "B": "<b>high</b>"}
    assert cells["cluster_given"].count() == 3
    assert cells["blank"].isna().all()


def test_keep_filters_by_metadata_columns(join_metadata):
    table = "barcode,day,alive\nA,1,TRUE\nB,2,TRUE\nC,1,FALSE\n"
    cells = join_metadata(build_cells(a=list("ABC")), table)
    status = filter_cells_by_metadata(cells, {"Day": [1], "alive": [True]}, "keep")["status"]
    assert list(status) == ["kept", "excluded by Day", "excluded by alive"]
    with pytest.raises(InputError, match="no cell has day '7'"):
        filter_cells_by_metadata(cells, {"day": [7]}, "keep")


@pytest.mark.parametrize(
    ("raw_values", "expected"),
    [
        (["0,25", "1234,5", "\N{MINUS SIGN}1"], [0.25, 1234.5, -1]),
        (["0.25", "1,234.5", "n/a"], [0.25, 1234.5]),
        (["3", "#DIV/0!", "<NA>"], [3]),
        (["3", "1,400", "12"], ["3", "1,400", "12"]),
        (["T, naive", "1,5", "B"], ["T, naive", "1,5", "B"]),
        (["K\xf6ln 1", "Ko\u0308ln 1", "K\xf6ln\xa01"], ["K\xf6ln 1"] * 3),
    ],
)
def test_metadata_parses_spreadsheet_values(join_metadata, raw_values, expected):
    rows = (f"{barcode}\t{value}\n" for barcode, value in zip("ABC", raw_values, strict=True))
    table = "Cells, May\n\nBarcode\tx\n\t(units)\n" + "".join(rows)
    assert join_metadata(build_cells(a=list("ABC")), table)["x"].dropna().tolist() == expected
