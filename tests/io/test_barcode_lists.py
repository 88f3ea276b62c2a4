import pytest

from epiweave.io.tables import read_barcodes


@pytest.mark.parametrize(
    "text",
    [
        "barcode,atac_barcode,is_cell\nA-1,T-1,1\nB-1,U-1,0\nC-1,V-1,1\n",
        "barcode,total,is__cell_barcode\nNO_BARCODE,9,0\nA-1,8,1\nB-1,7,0\nC-1,0,1\n",
        "barcode,is_hg19_cell_barcode,is_mm10_cell_barcode\nA-1,1,0\nB-1,0,0\nC-1,0,1\n",
        "barcode,is_cell_cycling\nA-1,0\nC-1,1\n",
    ],
    ids=["arc", "atac", "two species", "another column"],
)
def test_read_barcodes_selects_cell_ranger_cell_calls(tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    assert read_barcodes(tmp_path / "list.csv") == ["A-1", "C-1"]
