"""The report's cost, size and speed in a browser, at any number of cells.

    python benchmarks/report.py PROJECT DIRECTORY N_CELLS

The completed PROJECT is copied to DIRECTORY and its cells are resampled with replacement, which
preserves real clusters, markers and metadata. Then only the report is rebuilt. Results of paired
assays and optional analyses are not resampled.
"""

import shutil
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from epiweave.io.results.h5ad import extract_anndata_elements, read_result, write_elements
from epiweave.numerics.parallel import split_into_blocks
from epiweave.numerics.row_blocks import RowBlocks
from harness import run_workflow

# Milliseconds from selecting an option until the next frame is rendered.
SELECT_OPTION_SCRIPT = """async ([selector, value]) => {
    const start = performance.now(), menu = document.querySelector(selector);
    menu.value = value;
    await menu.onchange({ target: menu });
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""


def resample_results(results: Path, n_cells: int) -> None:
    for final_path in results.glob("*.h5ad"):
        cells, directory = (
            read_result(final_path, matrix=False).obs_names,
            final_path.with_suffix(""),
        )
        sampled_cells = cells[np.random.default_rng(0).integers(len(cells), size=n_cells)]
        patterns = ["qc.h5ad", "summary.h5ad", "*/markers.h5ad", "gene_activity/counts.h5ad"]
        for path in [final_path, *(path for name in patterns for path in directory.glob(name))]:
            resample_file(path, sampled_cells)


def resample_file(path: Path, sampled_cells: pd.Index) -> None:
    data, rng = read_result(path), np.random.default_rng(0)
    rows, elements = data.obs_names.get_indexer(sampled_cells), extract_anndata_elements(data)
    elements["obs"] = data.obs.iloc[rows].set_axis([f"cell {n}" for n in range(len(rows))])
    elements["obsm"] = {key: np.asarray(values)[rows] for key, values in data.obsm.items()}
    if "X_umap" in data.obsm:
        elements["obsm"]["X_umap"] += rng.normal(0, 0.1, (len(rows), 2))
    if isinstance(data.X, np.ndarray):
        elements["X"] = data.X[rows]
    elif data.X is not None:
        row_blocks = [rows[block] for block in split_into_blocks(len(rows), 5_000)]
        loaders = [
            (len(block_rows), partial(data.X.__getitem__, block_rows)) for block_rows in row_blocks
        ]
        elements["X"] = RowBlocks(loaders, data.n_vars)
    dense = {
        key: values[rows]
        for key, values in elements["layers"].items()
        if isinstance(values, np.ndarray)
    }
    write_elements(path, **elements | {"layers": dense, "obsp": {}})


def benchmark_browser(report: Path) -> None:
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_function("() => !document.querySelector('[aria-busy=true]')")
        print(f"ready in {time.perf_counter() - start:.1f} s")
        for explorer in page.locator(".explorer").all():
            print(explorer.locator("figcaption").inner_text()[:45], end=": ")
            print(explorer.locator(".colouring option").count(), "colourings")
        page.locator(".explorer").first.scroll_into_view_if_needed()
        for menu in (".cluster", ".colouring"):
            count = page.locator(menu).first.locator("option").count()
            choices = np.linspace(0, count - 1, 12).astype(int).tolist()
            times = [page.evaluate(SELECT_OPTION_SCRIPT, [menu, choice]) for choice in choices]
            print(f"{menu[1:]}: median {np.median(times):.0f} ms, max {max(times):.0f} ms")


if __name__ == "__main__":
    project, directory = (Path(path).absolute() for path in sys.argv[1:3])
    if not directory.exists():
        shutil.copytree(project, directory)
        resample_results(directory / "results", int(sys.argv[3]))
    print(run_workflow(directory, "results/report.html", "--force", "--allowed-rules", "report"))
    print(f"{(directory / 'results/report.html').stat().st_size / 1e6:.1f} MB")
    benchmark_browser(directory / "results/report.html")
