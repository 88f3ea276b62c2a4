"""The motif rule scripts and report section, on edge-case inputs."""

import runpy

import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.errors import InputError
from epiweave.genome.intervals import name_by_position
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.io.results.rule_files import Files
from epiweave.report.sections.optional.motifs import build_motifs_section
from epiweave.runtime import job
from epiweave.runtime.checks.motifs import resolve_motif_settings
from epiweave.runtime.settings.validation import complete_settings
from projects import CHECKOUT

STARTS = 1_000 * np.arange(200)
PEAKS = name_by_position(pd.DataFrame({"chrom": "chr1", "start": STARTS, "end": STARTS + 500}))
PEAKS_WITHOUT_COORDINATES = pd.DataFrame(index=[f"peak{number}" for number in range(200)])


@pytest.fixture
def analyse(tmp_path, monkeypatch):
    def run_script(script, inputs, outputs, settings):
        fake_job = job.Job(Files(inputs), Files(outputs), settings)
        monkeypatch.setattr(job, "run_job", lambda main, _: main(fake_job))
        runpy.run_path(str(CHECKOUT / "scripts/motifs" / script), {"snakemake": None})

    def run_scripts(peaks, markers=(), chip=(), is_configured=False):
        names = "final markers hits scores summary cluster_enrichment variability"
        files = {name: str(tmp_path / name) for name in names.split()}
        absent_files = {name: [] for name in ("matrices", "rna", "contigs")}
        write_result(build_final_anndata(peaks), files["final"])
        table = pd.DataFrame({"cluster": "01", "feature": list(markers)})
        table.to_csv(files["markers"], sep="\t", index=False)
        settings = resolve_motif_settings(complete_settings({"samples": "s"}))
        settings |= {"chip": [path.stem for path in chip], "is_configured": is_configured}
        run_script("scan_motifs.py", files | absent_files | {"chip": chip}, files, settings)
        run_script("score_motifs.py", files, files, settings)
        return build_motifs_section(read_result(files["summary"]))

    return run_scripts


def build_final_anndata(peaks):
    rng, names = np.random.default_rng(0), list(map(str, range(30)))
    return AnnData(
        obs=pd.DataFrame({"sample": "s", "barcode": names, "cluster": "01"}, names),
        var=peaks,
        layers={"counts": csr_matrix(rng.poisson(1, (30, 200)).astype(np.uint16))},
        obsm={"X_umap": rng.normal(size=(30, 2))},
        uns=add_provenance_step({}, "finish", {}),
    )


def test_missing_coordinates_raise_only_if_motifs_requested(analyse):
    assert "no coordinates" in analyse(PEAKS_WITHOUT_COORDINATES).elements[0].text
    with pytest.raises(InputError, match=r"no coordinates.*peak0"):
        analyse(PEAKS_WITHOUT_COORDINATES, is_configured=True)


@pytest.mark.parametrize("n_markers", [0, 30])
def test_chip_peaks_need_no_fasta(analyse, tmp_path, n_markers):
    PEAKS[:40].to_csv(tmp_path / "CTCF.bed", sep="\t", header=False, index=False)
    section = analyse(PEAKS, PEAKS.index[:n_markers], [tmp_path / "CTCF.bed"])
    assert "GC content was not matched" in section.elements[0].text
    table = pd.read_csv(tmp_path / "cluster_enrichment", sep="\t")
    assert table["fold_enrichment"].tolist() == pytest.approx([5] * bool(n_markers))
    scores = anndata.read_h5ad(tmp_path / "scores")
    assert np.corrcoef(scores.X[:, 0], scores.layers["deviations"][:, 0])[0, 1] > 0.9
    assert np.array_equal(read_result(tmp_path / "summary").X, scores.X)
