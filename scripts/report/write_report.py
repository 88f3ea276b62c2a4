from epiweave.report.chapters import build_chapters
from epiweave.report.page.elements import render_report
from epiweave.report.plots.panels import apply_plot_style
from epiweave.report.results import ReportInputs, ReportStepSettings
from epiweave.report.summary.findings import build_summary
from epiweave.runtime.job import Job, run_job


def main(job: Job[ReportStepSettings]) -> None:
    apply_plot_style()
    results = ReportInputs(job.input, job.settings)
    page = render_report(build_summary(results), build_chapters(results))
    job.output.report.write_text(page, encoding="utf-8")


run_job(main, snakemake)  # type: ignore[name-defined]
