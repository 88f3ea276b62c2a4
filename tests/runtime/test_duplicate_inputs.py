import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from cell_tables import make_cells
from epiweave.errors import InputError
from epiweave.qc.duplicate_samples import require_disjoint_barcodes, require_distinct_samples
from epiweave.runtime.checks.duplicate_inputs import find_shared_inputs
from epiweave.runtime.project import Project

WELLS = [f"A{index}" for index in range(20)]


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()
    Path("run/matrix.mtx").write_text("1" + "0" * 10_000)
    Path("other.mtx").write_text("2" + "0" * 10_000)
    for name in "ab":
        Path(f"{name}.txt").write_text(name)


def load_rows(*rows):
    Path("samples.csv").write_text("\n".join(["sample,assay,path,barcodes", *rows]))
    return Project.load({"samples": "samples.csv"})


@pytest.mark.parametrize("duplicate_file", [shutil.copyfile, os.symlink, os.link])
def test_copy_or_link_is_rejected_with_both_rows(duplicate_file):
    duplicate_file("run/matrix.mtx", "copy.mtx")
    with pytest.raises(InputError, match=r"line 2 and samples.csv, line 4: samples 'a' .* 'c'"):
        load_rows("a,rna,run", "b,rna,other.mtx", "c,rna,copy.mtx")


@pytest.mark.parametrize("lists", [("", ""), ("a.txt", ""), ("a.txt", "a.txt")])
def test_repeated_path_without_separate_barcode_lists_is_rejected(lists):
    with pytest.raises(InputError, match="have the same rna input"):
        load_rows(f"a,rna,run,{lists[0]}", f"b,rna,run/matrix.mtx,{lists[1]}")


def test_shared_input_is_allowed_across_assays_or_disjoint_barcodes():
    assert len(load_rows("a,multiome,run", "b,rna,other.mtx").samples) == 3
    groups = find_shared_inputs(load_rows("a,rna,run,a.txt", "b,rna,run,b.txt").samples)
    assert groups == [["a", "b"]]
    require_disjoint_barcodes(make_cells(a="AB", b="CD", c="AB"), groups)
    with pytest.raises(InputError, match=r"samples 'a', 'b' read the same file .* barcodes 'B'"):
        require_disjoint_barcodes(make_cells(a="AB", b="BC"), groups)


def test_samples_with_identical_cell_metrics_are_rejected():
    cells, depths = make_cells(a=WELLS, b=WELLS, c=WELLS[:8]), np.arange(1000, 1020)
    require_distinct_samples(cells.assign(n_sites=1000))
    require_distinct_samples(cells.assign(n_sites=np.arange(48)))
    with pytest.raises(InputError, match="samples 'a' and 'c' hold the same data: 8 cells"):
        require_distinct_samples(cells.assign(n_sites=[*depths, *depths + 1, *depths[:8]]))
