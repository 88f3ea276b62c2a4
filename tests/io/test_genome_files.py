import gzip

import pandas as pd
import pyranges
import pysam
import pytest

from epiweave.errors import InputError
from epiweave.genome.contigs import Contigs
from epiweave.io.bed import read_bed, read_contig_sizes
from epiweave.io.fasta import BASES, open_bases, write_bases
from epiweave.io.genes import read_genes
from epiweave.io.spaces import read_feature_space, save_genes
from epiweave.qc.features.gene_lookup import match_genes_to_annotation
from reads import LENGTHS, build_intervals, format_tsv

GENES = [["chr1", 10_000, 12_000, "+"], ["chr2", 3_000, 9_000, "-"]]


def format_gff(first, second, kind="gene"):
    rows = zip(GENES, (first, second), strict=True)
    return format_tsv(
        (c, "x", kind, s + 1, e, ".", strand, ".", t) for (c, s, e, strand), t in rows
    )


ANNOTATIONS = {
    "GENCODE GTF": "##provider: GENCODE\n"
    + format_gff('gene_id "G1.1"; gene_name "A"; level 2;', 'gene_id "G2.4"; gene_name "B";')
    + format_gff('gene_id "G1.1"; gene_name "A";', 'gene_id "G2.4"; gene_name "B";', "exon"),
    "RefSeq GTF": format_gff('gene_id "a"; transcript_id ""; gene "A";', 'gene_id "b"; gene "B";'),
    "irregular separators": format_gff(
        'gene_id "a"; description "x; y"; gene "A";', 'gene_id "b";gene_name "B";'
    ),
    "GFF3 with #": format_gff("ID=a;Note=copy #2;Name=A", "ID=b;Name=B"),
    "no gene_name": format_gff('gene_id "A";', 'gene_id "B";'),
    "no gene rows": format_gff('gene_id "A"; transcript_id "1";', 'gene_id "B";', "transcript")
    + 'chr1\tx\texon\t10001\t10100\t.\t+\t.\tgene_id "A";\n',
    "Ensembl GFF3": "##gff-version 3\n"
    + format_gff(
        "ID=gene:G1;Name=A;description=a b%3B c;gene_id=G1", "ID=gene:G2;Name=B;gene_id=G2"
    ),
    "RefSeq GFF3": format_gff("ID=gene-A;Dbxref=GeneID:1;Name=A;gene=A", "ID=gene-B;Name=B")
    + "##FASTA\n>chr1\nACGT\n",
    "BED6": "chr1\t10000\t12000\tA\t0\t+\nchr2\t3000\t9000\tB\t0\t-\n",
    "strand in column 5": "chr1\t10000\t12000\tA\t+\nchr2\t3000\t9000\tB\t-\n",
    "isoforms": "chr1\t10000\t11000\tA\t+\nchr1\t10500\t12000\tA\t+\nchr2\t3000\t9000\tB\t-\n",
}


def write_file(directory, content):
    (directory / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / "file"


@pytest.mark.parametrize("dialect", ANNOTATIONS)
def test_read_genes_reads_all_dialects(tmp_path, dialect):
    genes = read_genes(write_file(tmp_path, gzip.compress(ANNOTATIONS[dialect].encode())))
    assert genes.iloc[:, :4].to_numpy().tolist() == GENES
    assert list(genes.index) == ["A", "B"]


@pytest.mark.parametrize(
    ("dialect", "read_expected", "name_column"),
    [("GENCODE GTF", pyranges.read_gtf, "gene_name"), ("Ensembl GFF3", pyranges.read_gff3, "Name")],
)
def test_read_genes_matches_pyranges(tmp_path, dialect, read_expected, name_column):
    path = write_file(tmp_path, ANNOTATIONS[dialect])
    expected = read_expected(str(path), as_df=True).query("Feature == 'gene'")
    columns = [name_column, "Chromosome", "Start", "End", "Strand", "gene_id"]
    actual = read_genes(path).reset_index()
    assert actual.to_numpy().tolist() == expected[columns].to_numpy().tolist()


def test_write_bases_matches_pysam(tmp_path):
    path = write_file(tmp_path, ">one note\nACGTNacgt\nGGa\n>empty\n>two\r\nTTC\r\nAG")
    contigs = write_bases(path, tmp_path / "bases")
    letters = "".join(BASES[code] for code in open_bases(tmp_path / "bases"))
    offsets = zip(contigs.items(), contigs.offsets, strict=False)
    actual = {name: letters[start : start + length] for (name, length), start in offsets}
    with pysam.FastxFile(str(path)) as fasta:
        assert actual == {record.name: record.sequence.upper() for record in fasta}


def test_gene_lookup_matches_ids_ignoring_names_and_versions(tmp_path):
    text = format_gff('gene_id "ENSG01.1"; gene_name "A";', 'gene_id "ENSG02.4"; gene_name "B";')
    annotation = read_genes(write_file(tmp_path, text))
    by_id = pd.DataFrame(index=["ENSG02", "ENSG03", "ENSG01.7"])
    renamed = pd.DataFrame({"feature_id": ["ENSG02", "ENSG09"]}, ["OLD", "a"])
    assert list(match_genes_to_annotation(by_id, annotation)) == [1, -1, 0]
    assert list(match_genes_to_annotation(renamed, annotation)) == [1, 0]


def test_read_genes_makes_names_unique(tmp_path):
    text = format_gff('gene_id "1"; gene_name "A";', 'gene_id "2"; gene_name "A";')
    assert list(read_genes(write_file(tmp_path, text)).index) == ["A", "A-1"]


def test_read_genes_merges_only_overlapping_rows_of_one_gene(tmp_path):
    rows = [(50, 90, "A", "+"), (0, 50, "A", "+"), (10, 20, "A", "+"), (60, 99, "A", "-")]
    rows += [(5, 70, ".", "+"), (6, 70, ".", "+")]
    genes = read_genes(write_file(tmp_path, format_tsv(("chr1", *row) for row in rows)))
    assert genes[["start", "end"]].to_numpy().tolist() == [
        [50, 90],
        [0, 50],
        [60, 99],
        [5, 70],
        [6, 70],
    ]


def test_read_genes_accepts_zero_length_intervals(tmp_path):
    genes = read_genes(write_file(tmp_path, "chr1\t50\t50\t+\nchr1\t90\t90\t-\n"))
    assert genes.to_numpy().tolist() == [["chr1", 50, 51, "+"], ["chr1", 90, 91, "-"]]


@pytest.mark.parametrize(
    "content",
    [
        "chr1\t100000\t100500\n2\t0\t70\n",
        'track name="x"\n#chrom\tstart\tend\nchr1\t100000\t100500\tp1\t5\t.\n2\t0\t70',
        "\ufeffMy regions\r\n\r\nchrom;start;end\r\nchr1;100000;100500\r\n;;\r\n2;0;70\r\n",
        '"chr","start","end"\n"chr1",1e+05,100500.0\n"2",0,70\n',
        "chr1  100000 100500\n2 0 70\n",
    ],
)
def test_read_bed_reads_all_dialects(tmp_path, content):
    rows = read_bed(write_file(tmp_path, content)).iloc[:, :3]
    assert rows.to_numpy().tolist() == [["chr1", 100_000, 100_500], ["2", 0, 70]]


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_bed, "chr1\t1\t5\nchr1\t9\n", "line 2: cannot read"),
        (read_bed, "chr1\t1.5\t5\n", "line 1: cannot read"),
        (read_bed, "chr1\tNA\t5\nchr1\t1\t5\n", "line 1: cannot read"),
        (read_bed, "chr1\t9\t5\n", "end is less than start"),
        (read_bed, "", "no records"),
        (read_contig_sizes, "chr1\t#N/A\nchr2\t6\n", "line 1: cannot read"),
        (read_contig_sizes, "chr1\t5\nchr1\t6\n", "conflicting lengths"),
        (read_contig_sizes, "chr1\t2147483648\n", "exceeds the limit"),
        (read_contig_sizes, "chr1\t100\t600\nchr2\t100\t600\n", "a BED"),
        (read_genes, "chr1\t1\t5\tA\n", "no gene has a strand"),
        (read_genes, ANNOTATIONS["no gene_name"] + "chr1\tx\tgene\t5\n", "line 3: cannot read"),
    ],
)
def test_genome_readers_reject_invalid_input(tmp_path, read, content, message):
    with pytest.raises(InputError, match=message):
        read(write_file(tmp_path, content))


def test_read_contig_sizes_accepts_fasta_index(tmp_path):
    sizes = read_contig_sizes(
        write_file(tmp_path, "chr1\t500\t6\t60\t61\nsc_1-b\t40\t530\t60\t61\n")
    )
    assert dict(sizes.items()) == {"chr1": 500, "sc_1-b": 40}


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        ({"kind": "genes", "upstream": 5_000}, [[5_000, 12_000], [3_000, 14_000]]),
        (
            {"kind": "promoters", "upstream": 2_000, "downstream": 500},
            [[8_000, 10_500], [8_500, 11_000]],
        ),
    ],
)
def test_read_feature_space_extends_upstream_by_strand(tmp_path, space, expected):
    save_genes(build_intervals(GENES, ["A", "B"]), tmp_path / "genes")
    features = read_feature_space(space, tmp_path / "genes", Contigs.from_lengths(LENGTHS))
    assert features[["start", "end"]].to_numpy().tolist() == expected


def test_read_feature_space_maps_contig_names_or_reports_mismatch(tmp_path):
    space, contigs = {"kind": "bed"}, Contigs.from_lengths(LENGTHS)
    features = read_feature_space(
        space, write_file(tmp_path, "2\t0\t70\n7\t0\t70\n2\t0\t70\n"), contigs
    )
    assert list(features["chrom"]) == ["chr2", "chr2"]
    assert features.index.is_unique
    with pytest.raises(InputError, match=r"'2L'.*'chr1'"):
        read_feature_space(space, write_file(tmp_path, "2L\t0\t70\n"), contigs)
