from pathlib import Path

import pytest

from epiweave.errors import InputError
from epiweave.runtime.project import Project, should_load_config_file
from epiweave.runtime.sample_sheet import to_file_key
from epiweave.runtime.settings.validation import complete_settings, read_settings

SHEET = "sample\tassay\tpath\tdose\n01\tatac\ta.tsv\t0.5\nNA\tatac\tb c.bam\t2\n"


@pytest.fixture(autouse=True)
def project_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.tsv", "b c.bam", "m.h5ad"):
        Path(name).touch()
    Path("empty").mkdir()


def load_project(sheet=SHEET, **settings):
    Path("samples.tsv").write_bytes(sheet.encode())
    return Project.load({"samples": "samples.tsv", **settings})


@pytest.mark.parametrize(
    "sheet",
    [
        SHEET,
        SHEET.replace("\t", ","),
        SHEET.replace("\t", ";"),
        "\ufeff" + SHEET.replace("\n", "\r\n"),
        SHEET.replace("sample\tassay\tpath", "Sample\tASSAY\t Path ").replace("atac", "ATAC"),
        SHEET.replace("\n", "\n\t\t\t\n\n"),
        "Samples, spring\t\t\n\n# a note\n" + SHEET,
        SHEET.replace("b c.bam", '"b c.bam"').replace("\n", "\t\t\n").rstrip("\n"),
    ],
)
def test_sheet_accepts_spreadsheet_dialects(sheet):
    assert [(s.name, str(s.path), s.format, s.metadata) for s in load_project(sheet).samples] == [
        ("01", "a.tsv", "fragments", {"dose": "0.5"}),
        ("NA", "b c.bam", "bam", {"dose": "2"}),
    ]


def test_sheet_column_overrides_threshold_per_sample():
    project = load_project("sample,assay,path,Min Fragments\na,atac,a.tsv,1e3\nb,atac,b c.bam,\n")
    assert [project.get_sample_settings("atac", key, "qc")["min_fragments"] for key in "ab"] == [
        1000,
        "auto",
    ]
    assert project.samples[0].metadata == {}


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("name,assay,path\na,atac,a.tsv", "no header has 'sample'"),
        ("sample  assay  path\na  atac  a.tsv", "line 1: the columns are space-delimited"),
        ("sample\tassay\tpath\na  atac  a.tsv", "line 2: the whole row is in one column"),
        ("sample,assay,path\na,multiom,a.tsv", "Change it to 'multiome'"),
        ("sample,assay,path\n", "there are no samples"),
        ("sample,assay,path\na,atca,a.tsv", "line 2: 'atca' is not an assay. Change it to 'atac'"),
        ("sample,assay,path\na,atac,", "line 2: the path is empty"),
        ("sample,assay,path\na,atac,z.tsv", "line 2: z.tsv does not exist"),
        ("sample,assay,path\na,atac,empty", "no ATAC input; found none"),
        ("sample,assay,path\na,atac,a.tsv,x", "line 2: the row has 4 values"),
        ("sample,assay,path\na,atac,a.tsv\nA,atac,a.tsv", "line 3: duplicate row: sample='A'"),
        ("sample,assay,path,Path\na,atac,a.tsv,x", "duplicate columns: 'path'"),
        ("sample,assay,path,format\na,atac,a.tsv,fragment", "Change it to 'fragments'"),
        ("sample,assay,path,min_fragments\na,atac,a.tsv,many", "min_fragments: 'many' is not"),
        ("sample;assay;path;min_fragments\na;atac;a.tsv;1.500", "thousands or a decimal"),
        ("sample,assay,path\na,atac,a.tsv\nb,atac,m.h5ad", "'b' is a count matrix and 'a' is not"),
    ],
)
def test_invalid_sheet_reports_cause(sheet, message):
    with pytest.raises(InputError, match=message):
        load_project(sheet)


def test_missing_config_file_is_reported():
    with pytest.raises(InputError, match="this directory has no config/config"):
        should_load_config_file({})
    assert not should_load_config_file({"samples": "samples.tsv"})


def build_space_settings(**options):
    return {"atac": {"spaces": {"x": options}}}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"atac": {"qc": {"min_fragment": 5}}}, "qc.min_fragment: no such.*'min_fragments'"),
        ({"atac": {"qc": {"min_fragments": -1}}}, "Give auto, or a number at least 0, or null"),
        ({"atac": {"counting": "reads"}}, "paired_insertion or insertion or fragment"),
        ({"atac": {"bam": {"barcode_regex": "("}}}, "valid regex"),
        ({"genome": "hg38"}, "genome: 'hg38' is not allowed"),
        ({"genome": {"genes": "z.gtf"}}, "genome.genes: z.gtf does not exist"),
        ({"labels": "doze"}, "labels: the cells have no column 'doze'. Change it to 'dose'"),
        ({"labels": "xyz"}, "Use one of 'dose', "),
        ({"motifs": {"jaspar": "mouse"}}, "urochordates or null"),
        ({"demo": True}, "not a demo input, but `demo` is set"),
        (build_space_settings(size=500), "x.kind: required setting is missing"),
        (build_space_settings(kind="bed"), "requires a file"),
        (build_space_settings(kind="promoters"), "Set genome.genes"),
        ({"atac": {"spaces": {"a/b": {"kind": "peaks"}}}}, "cannot be the name"),
    ],
)
def test_invalid_setting_reports_cause(settings, message):
    with pytest.raises(InputError, match=message):
        load_project(**settings)


SETTINGS = "samples: s.tsv\natac:\n  qc: {min_fragments: 1500, filter_cells: false}\n"


@pytest.mark.parametrize(
    "content",
    [
        SETTINGS.replace("\n", "\r\n").encode("utf-8-sig"),
        SETTINGS.encode("utf-16"),
        ("---\n# mine\n" + SETTINGS.replace("1500", "1.5e3").replace("false", "'FALSE'")).encode(),
    ],
)
def test_read_settings_accepts_encodings_and_notations(content):
    Path("config.yaml").write_bytes(content)
    thresholds = complete_settings(read_settings(Path("config.yaml")))["atac"]["qc"]
    assert (thresholds["min_fragments"], thresholds["filter_cells"]) == (1500, False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SETTINGS + "atac: {}\n", "line 4: duplicate key atac"),
        ("labels: 010\n", "Quote the value"),
        (SETTINGS.replace("  ", "\t"), "Indent with spaces"),
    ],
)
def test_read_settings_rejects_ambiguous_yaml(content, message):
    Path("config.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        read_settings(Path("config.yaml"))


def test_complete_settings_fills_defaults_and_coerces_strings():
    defaults = complete_settings({"samples": "s"})
    assert complete_settings({"samples": "s", "atac": None, "genome": {"genes": None}}) == defaults
    options = {"counting": "Fragment", "filter": {"keep": "1e5", "exclude_contigs": "chrX"}}
    atac = complete_settings({"samples": "s", "atac": options})["atac"]
    assert (atac["counting"], atac["filter"]["keep"]) == ("fragment", 100_000)
    assert atac["filter"]["exclude_contigs"] == ["chrX"]


def test_file_keys_are_safe_and_distinct():
    names = ["a_b", "a b", "a/b", "../a", "<b>a</b>", "'a'", "-a", "ä", "ö", "{a}", "x" * 300]
    keys = list(map(to_file_key, names))
    assert len(set(keys)) == len(names)
    assert all(key.isascii() and key.replace("-", "_").isidentifier() for key in keys)
    assert max(map(len, keys)) < 100
