import gzip

import numpy as np
import pandas as pd
import pytest

from epiweave.assays.methylation.calls.reading import CellReader
from epiweave.errors import InputError
from epiweave.genome.contigs import Contigs
from epiweave.io import text
from epiweave.io.cytosines.layouts import build_custom_layout
from epiweave.io.fasta import open_bases, write_bases
from epiweave.io.input_formats import locate_methylation
from methylomes import import_methylomes

# One cytosine, the 101st base, with three methylated reads of four.
ONE_CYTOSINE = {
    "cov": ("", "chr1 101 101 75.000000 3 1"),
    "cov with a header": ("", "chrom start end percent m u\nchr1 101 101 75 3 1"),
    "cov from R": ("", "chr1 1.01e+02 101 75 3 1"),
    "merged cov": ("bismark_cov", "chr1 101 102 75.000000 3 1"),
    "report": ("", "chr1 50 + 0 0 CG CGA\nchr1 101 + 3 1 CG CGA\nchr1 150 + 1 1 CHH CAA"),
    "report of both strands": ("", "chr1 101 + 1 1 CG CGA\nchr1 102 - 2 0 CG CGT"),
    "report --ffs": (
        "",
        "chr1 2 + 0 0 CG CGA CGAT CGATT \nchr1 101 + 3 1 CG CGA CGAT CGATT TACGAT",
    ),
    "allc": ("", "chr1 101 + CGA 3 4 1"),
    "allc of the minus strand": ("", "chr pos strand mc_class mc total m\nchr1 102 - CGT 3 4 1"),
    "allc of NOMe": ("", "chr1 101 + ACGA 3 4 1"),
    "methyldackel": ("", 'track type="bedGraph"\nchr1 100 101 75 3 1'),
    "merged methyldackel": ("", "chr1 100 102 75 3 1"),
    "biscuit": ("", "chr1 100 101 0.750 4"),
    "merged biscuit": ("", "chr1 100 102 0.750 4 C:1.000:2,G:0.500:2"),
    "biscuit -c": ("biscuit", "chr1 100 101 75 3 1"),
    "biscuit -e": ("", "chr1 100 101 C CG CG TACGA 0.500 2\nchr1 101 102 G CG CG CTCGT 1.000 2"),
    "biscuit -e -c": ("", "chr1 100 101 C CG CG TACGA 50 1 1\nchr1 101 102 G CG CG CTCGT 100 2 0"),
    "merged biscuit -c": ("", "chr1 100 102 75 3 1 C:1.000:2,G:0.500:2"),
    "scnmt": ("", "chr pos met_reads nonmet_reads rate\nchr1 101 3 1 75"),
    "scnmt in another order": ("", "chr pos rate nonmet_reads met_reads\nchr1 101 0.75 1 3"),
    "scnmt without a header": ("", "chr1 101 3 1 0.75"),
}


def write_cytosine_table(directory, content, name="cell.tsv"):
    directory.mkdir(exist_ok=True)
    (directory / name).write_text(content.replace(" ", "\t"))
    return directory / name


def read_calls(path, reader=None, context=None):
    reader = reader or CellReader(["CG"])
    key, methylated, covered = reader.read(path).sites[context or reader.contexts[0]]
    return np.column_stack([key % 2**32, methylated, covered]).tolist()


@pytest.mark.parametrize("name", ONE_CYTOSINE)
@pytest.mark.parametrize("encoding", ["clean", "windows", "gzip"])
def test_reader_gives_same_call_for_every_format(tmp_path, name, encoding):
    declared_layout, content = ONE_CYTOSINE[name]
    path = write_cytosine_table(tmp_path, content + "\n")
    if encoding == "windows":
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    elif encoding == "gzip":
        content, path = path.read_bytes(), tmp_path / "cell.tsv.gz"
        path.write_bytes(gzip.compress(b"# a comment\n" + content.rstrip()))
    assert read_calls(path, CellReader(["CG"], declared_layout)) == [[100, 3, 4]]


@pytest.mark.parametrize(
    "content",
    [
        "track type=bedGraph\nchr1 100 101 75\nchr1 200 201 0\nchr1 300 301 50",
        "chr pos rate\nchr1 101 100\nchr1 201 0\nchr1 301 50",
        "chr pos rate\nchr1 101 1\nchr1 201 0\nchr1 301 0.5",
    ],
)
def test_reader_counts_level_only_row_as_one_read(tmp_path, content):
    assert read_calls(write_cytosine_table(tmp_path, content)) == [[100, 1, 1], [200, 0, 1]]


@pytest.mark.parametrize("declared_layout", ["", "bismark_cov"])
def test_reader_detects_zero_based_bismark_from_filename(tmp_path, declared_layout):
    path = write_cytosine_table(tmp_path, "chr1 100 101 75 3 1", "cell.bismark.zero.cov")
    assert read_calls(path, CellReader(["CG"], declared_layout)) == [[100, 3, 4]]


def test_reader_infers_methyldackel_values_from_track_line(tmp_path):
    def read_bedgraph(kind, *values):
        rows = "".join(
            f"chr1\t{position}\t{position + 1}\t{value}\n" for position, value in enumerate(values)
        )
        (tmp_path / "cell").write_text(f'track type="bedGraph" description="a CpG {kind}"\n{rows}')
        return read_calls(tmp_path / "cell")

    assert read_bedgraph("methylation fractions", "0.000000", "0.750000") == [[0, 0, 1], [1, 1, 1]]
    with pytest.raises(InputError, match="read depths"):
        read_bedgraph("merged methylation counts", 1, 2)
    with pytest.raises(InputError, match="logits"):
        read_bedgraph("logit transformed methylation fractions", 1.098612)


@pytest.mark.parametrize("separator", ",; ")
@pytest.mark.parametrize("name", ["cov with a header", "allc", "methyldackel", "scnmt"])
def test_reader_detects_separator(tmp_path, name, separator):
    lines = ONE_CYTOSINE[name][1].replace(" ", separator).replace(f"track{separator}", "track ")
    (tmp_path / "cell.csv").write_text(lines)
    assert read_calls(tmp_path / "cell.csv") == [[100, 3, 4]]


def test_reader_supports_custom_layout(tmp_path):
    columns = {"covered": 1, "chrom": 2, "position": 4, "methylated": 5, "strand": 6}
    settings = {"columns": columns, "first_position": 0, "upstream": 0, "separator": ","}
    path = write_cytosine_table(
        tmp_path, "n,chrom,id,at,m,strand\n1,chr1,x,100,1,+\n3,chr1,y,101,2,-\n"
    )
    assert read_calls(path, CellReader(["CG"], build_custom_layout(settings))) == [[100, 3, 4]]
    with pytest.raises(InputError, match="a required column is missing"):
        build_custom_layout(settings | {"columns": {"chrom": 1, "position": 2, "methylated": 3}})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("chr1 100 101 75 3 1", "both bismark_cov and methyldackel.*`format`"),
        ("chr1 101 101 75 3 4", "do not all match.*`format`"),
        ("chr1 100 101 0.75", "do not all match.*`format`"),
        ("chr1 100 400 AAAC-1 2", "do not all match.*`format`"),
        ("chr1 101 + CGA 5 4 1", "line 1"),
        ("chr1 0 0 100 1 0", "line 1"),
        ("chr1 101 101 75 3 1\n\nchr1 105 105 75 x 1", "line 3"),
        ("chr1 101 101 75 3 1\nchr1 105 105 75 -3 1", "line 2"),
        ("chr1 101 101 75 3 1\nchr1 105 105 67 3 1.5", "line 2"),
        ("chr1 101 101 75 3 1\nchr1 105 10", "line 2.*truncated"),
        ("chr1 101 101 75 3 1\nchr1 99999999999 99999999999 75 3 1", "line 2"),
        ("chr1 101 + CGA 3 4 1\nchr1 105 x CGA 3 4 1", "line 2"),
    ],
)
def test_reader_rejects_ambiguous_or_invalid_input(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_calls(write_cytosine_table(tmp_path, content))


def test_reader_reports_line_number_across_batches_and_truncation(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 64)
    rows = "".join(f"chr1 {position} {position} 100 1 0\n" for position in range(50, 0, -1))
    assert read_calls(write_cytosine_table(tmp_path, rows)) == [
        [position, 1, 1] for position in range(50)
    ]
    with pytest.raises(InputError, match="line 52"):
        read_calls(write_cytosine_table(tmp_path, "#\n" + rows + "chr1 oops"))
    (tmp_path / "cut.gz").write_bytes(gzip.compress(rows.replace(" ", "\t").encode())[:-20])
    with pytest.raises(InputError, match="truncated"):
        read_calls(tmp_path / "cut.gz")


def test_reader_splits_contexts_and_keeps_ch_strands_separate(tmp_path):
    contexts = {10: "ACGA", 20: "GCGA", 30: "CCGA", 40: "GCAT", 50: "ACCC", 60: "GCCC"}
    rows = [f"chr1 {position + 1} + {bases} 1 {position} 1" for position, bases in contexts.items()]
    path = write_cytosine_table(tmp_path, "\n".join([*rows, "chr1 42 - TCTA 0 1 1"]))
    reader = CellReader(["CG", "CH", "GCH", "WCG"])
    positions = {
        name: [row[0] for row in read_calls(path, reader, name)] for name in reader.contexts
    }
    assert positions == {"CG": [10, 20, 30], "CH": [40, 41, 50, 60], "GCH": [40, 60], "WCG": [10]}
    assert reader.read(path).reads["CCC"].tolist() == [1, 50]
    with pytest.raises(InputError, match=r"genome\.fasta"):
        read_calls(write_cytosine_table(tmp_path, "chr1 101 + CGA 3 4 1"), CellReader(["WCG"]))


def test_reader_infers_context_and_strand_from_fasta(tmp_path):
    (tmp_path / "genome.fa").write_text(">2 other\nAAAA\n>1\nTAcg\nTGCAT\n", "utf-8-sig")
    genome = write_bases(tmp_path / "genome.fa", tmp_path / "bases")
    reader = CellReader(["CG", "GCH"], "", genome, open_bases(tmp_path / "bases"))
    path = write_cytosine_table(
        tmp_path,
        "".join(f"chr1 {position} {position} 100 {position} 0\n" for position in (1, 3, 4, 6, 7)),
    )
    assert read_calls(path, reader) == [[2, 7, 7]]
    assert read_calls(path, reader, "GCH") == [[5, 6, 6], [6, 7, 7]]
    assert reader.read(path).records["not at a cytosine of the genome"] == 1


def test_import_counts_every_row_and_cell(tmp_path):
    rows = ["1 5 + CGA 1 1", "chr1 5 + CGA 0 1", "1 9 + CAA 0 1", "1 7 + CGA 0 0"]
    rows += ["MT 5 + CGA 1 1", "L 5 + CGA 1 1", "1 500 + CGA 1 1", "1 20 + CGA 70000 140000"]
    write_cytosine_table(tmp_path / "in", "\n".join(rows), "a.allc.tsv")
    write_cytosine_table(tmp_path / "in", "", "b.allc.tsv")
    reader = CellReader(["CG"], genome=Contigs.from_lengths({"chr1": 100}))
    sample, open_cell_store = import_methylomes(tmp_path / "in", tmp_path, reader)
    assert sample.obs["n_sites"].to_dict() == {"a": 2, "b": 0}
    assert sum(sample.uns["records"].values()) == len(rows)
    assert sample.uns["records"]["stored"] == 3
    calls = open_cell_store().read()
    assert calls.methylated / calls.covered == pytest.approx([0.5, 0.5], abs=1e-4)


@pytest.mark.parametrize(
    ("lengths", "message"),
    [({"chr1": 50}, "past the contig's end"), ({"scaffold": 900}, "'chr1'.*'scaffold'")],
)
def test_import_rejects_assembly_mismatch(tmp_path, lengths, message):
    write_cytosine_table(
        tmp_path / "in",
        "".join(f"chr1 {position} {position} 100 1 0\n" for position in range(1, 100)),
    )
    with pytest.raises(InputError, match=message):
        import_methylomes(
            tmp_path / "in", tmp_path, CellReader(["CG"], "", Contigs.from_lengths(lengths))
        )


def test_tss_profile_is_strand_aware(tmp_path):
    write_cytosine_table(
        tmp_path / "in", "2 5000 5000 0 0 1\n2 6050 6050 100 1 0\n3 5000 5000 100 1 0\n"
    )
    genes = pd.DataFrame({"chrom": ["chr2"], "start": 1000, "end": 5000, "strand": "-"})
    sample, _ = import_methylomes(tmp_path / "in", tmp_path, genes=genes)
    assert sample.uns["curves"]["tss_level"].to_numpy().tolist() == [[-1050, 1], [50, 0]]
    assert sample.obs["tss_level"].tolist() == [0]


def test_locate_methylation_rejects_path_without_cell_files(tmp_path):
    path = write_cytosine_table(tmp_path, "", "reads.bam")
    for input_path, message in ((path, "expected a directory"), (tmp_path, "reads.bam")):
        with pytest.raises(InputError, match=message):
            locate_methylation(input_path, "")
