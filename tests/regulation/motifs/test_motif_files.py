import gzip
import re

import numpy as np
import pytest
from Bio import motifs as biopython
from hypothesis import given, settings
from hypothesis import strategies as st

from epiweave.errors import InputError
from epiweave.io import motifs
from epiweave.io.motifs import read_motifs

COUNTS = np.array([[12, 4, 2, 2], [0, 0, 20, 0], [20, 0, 0, 0], [1, 2, 3, 14], [10, 5, 5, 0]])
PROBABILITIES = COUNTS / 20


def format_rows(values, separator=" "):
    return [separator.join(map(str, row)) for row in values]


def format_jaspar(counts=COUNTS):
    labelled = [
        f"{base}  [ {row} ]" for base, row in zip("ACGT", format_rows(counts.T), strict=True)
    ]
    return "\n".join([">MA1.1\tGATA1", *labelled, ""])


def format_meme(counts=COUNTS):
    header = f"letter-probability matrix: alength= 4 w= {len(counts)} nsites= 20 E= 0"
    return "\n".join(["MOTIF MA1.1 GATA1", header, *format_rows(counts / 20), "URL none", ""])


def format_homer(counts=COUNTS):
    header = ">AGATA\tGATA1(Zf)/K562-GATA1-ChIP-Seq/Homer\t6.5\t-120.3\t0\tT:10.0(50%)"
    return "\n".join([header, *format_rows(counts / 20, "\t"), ""])


PREAMBLE = """MEME version 4

ALPHABET= ACGT
strands: + -
Background letter frequencies
A 0.25 C 0.25 G 0.25 T 0.25

"""
FILES = {
    "jaspar": format_jaspar() * 2,
    "meme": PREAMBLE + format_meme() * 2,
    "homer": format_homer() * 2,
}
ENCODERS = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "no final newline": lambda text: text.rstrip().encode(),
    "spreadsheet": lambda text: text.replace(" ", "\t").replace("\n", "\t\t\n\t\t\n").encode(),
    "indented": lambda text: ("# mine\n" + text.replace("\n", "\n\n  ")).encode(),
    "joined": lambda text: re.sub("\n(>|MOTIF)", "\n\ufeff\\1", text).encode(),
}


def read_content(directory, content, name="motifs.txt"):
    (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_motifs(directory / name)


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize("file_format", FILES)
def test_read_motifs_accepts_format_and_encoding_variants(tmp_path, file_format, encoding):
    parsed = read_content(tmp_path, ENCODERS[encoding](FILES[file_format]))
    assert [motif.factor for motif in parsed] == ["GATA1", "GATA1"]
    assert np.allclose([motif.probabilities for motif in parsed], PROBABILITIES)


@pytest.mark.parametrize("layout", ["jaspar", "pfm"])
def test_read_motifs_reads_biopython_output(tmp_path, layout):
    written = biopython.create(["AGATA", "CGATT", "AGACA", "AGATG"])
    (parsed,) = read_content(tmp_path, format(written, layout), "Gata1.pfm")
    assert np.allclose(parsed.probabilities.T, [written.pwm[base] for base in "ACGT"])
    assert layout == "jaspar" or parsed.factor == "Gata1"


@pytest.mark.parametrize("write", [format_jaspar, format_meme, format_homer])
def test_read_motifs_orients_square_matrix_by_format(tmp_path, write):
    assert np.allclose(
        read_content(tmp_path, write(COUNTS[:4]))[0].probabilities, PROBABILITIES[:4]
    )


def test_read_motifs_orders_rows_by_base_label(tmp_path):
    header, *lines = format_jaspar().lower().splitlines()
    assert np.allclose(
        read_content(tmp_path, "\n".join([header, *lines[::-1]]))[0].probabilities, PROBABILITIES
    )


@pytest.mark.parametrize(
    "names",
    [
        "MA1.1 MA1.1.Gata1",
        "Gata1_MOUSE.H11MO.0.A",
        "M1_1.02 (Gata1)_(Mus_musculus)_(DBD_0.99)",
        "AGATA 1-AGATA,BestGuess:Gata1(Zf)/K562/Homer(0.9)",
    ],
)
def test_read_motifs_parses_factor_from_database_names(tmp_path, names):
    assert read_content(tmp_path, format_meme().replace("MA1.1 GATA1", names))[0].factor == "Gata1"


@pytest.mark.parametrize("header", [">\tNF kB\t8.1", ">\tNF kB\t8.1\t-23.5", ">AGAT\tNF kB\t8.1"])
def test_read_motifs_splits_homer_header_on_tabs(tmp_path, header):
    (parsed,) = read_content(tmp_path, "\n".join([header, *format_rows(COUNTS[:4], "\t")]))
    assert parsed.factor == "NF kB"
    assert np.allclose(parsed.probabilities, PROBABILITIES[:4])


@pytest.mark.parametrize(
    ("names", "factor"), [(" 1", "1"), (" 1 MEME", "1"), ("AGATA MEME-1", "MEME-1")]
)
def test_read_motifs_ignores_meme_header_statistics(tmp_path, names, factor):
    content = format_meme().replace("MA1.1 GATA1", f"{names}\twidth =   5  sites =  20  llr = 58")
    assert read_content(tmp_path, content)[0].factor == factor


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no motifs"),
        (PREAMBLE, "no motifs"),
        (format_jaspar().replace("12 ", ""), "line 1: .* of equal length"),
        (format_jaspar().replace("G  [", "C  ["), "one row each"),
        (format_jaspar()[:-3], "line 5: the row has unbalanced brackets"),
        (format_homer().replace("0.6", "0,6"), "line 2: '0,6' is not a count"),
        (format_homer().replace("0.6", "-0.6"), "'-0.6' is not a count"),
        (format_homer().replace("0.6\t", ""), "position 1 .* 3 values"),
        (format_homer().replace("1.0", "0.0"), "position 2 .* only zeros"),
        (format_homer(COUNTS[:2]), "2 positions"),
        (format_meme().replace("w= 5", "w= 6"), "5 rows, but declares w= 6"),
        (format_meme().replace("letter-probability", "log-odds"), "no letter-probability"),
        (format_meme() + format_meme().replace("MOTIF", "MOTTIF"), "line 10: .* no MOTIF line"),
        (format_jaspar() + format_meme(), "line 1: .* no MOTIF line"),
        (">chr1\nACGTACGT\n", "'ACGTACGT' is not a count"),
        (format_jaspar().encode("utf-16"), "not UTF-8"),
        (gzip.compress(format_jaspar().encode())[:-9], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_read_motifs_rejects_malformed_file(tmp_path, content, message):
    with pytest.raises(InputError, match=f"motifs.txt.*{message}"):
        read_content(tmp_path, content)


def test_read_motifs_enforces_line_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(motifs, "MAX_MOTIF_LINES", 9)
    with pytest.raises(InputError, match="limit of 9 lines"):
        read_content(tmp_path, FILES["jaspar"])


MUTATIONS = [
    b"",
    b"\n",
    b">",
    b"MOTIF",
    b"[",
    b" ",
    b"0",
    b"-",
    b"e9",
    b"1e999",
    b"nan",
    b"\xff",
    b"A ",
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.sampled_from(list(FILES)),
    st.lists(
        st.tuples(st.integers(0, 450), st.integers(0, 30), st.sampled_from(MUTATIONS)), max_size=3
    ),
)
def test_corrupted_file_gives_valid_motifs_or_input_error(tmp_path_factory, file_format, edits):
    content = FILES[file_format].encode()
    for offset, length, replacement in edits:
        offset %= len(content) + 1
        content = content[:offset] + replacement + content[offset + length :]
    try:
        parsed = read_content(tmp_path_factory.getbasetemp(), content)
    except InputError:
        assert edits
        return
    assert len(parsed) >= max(1, content.count(b"\n>"), content.count(b"\nMOTIF"))
    for motif in parsed:
        assert motif.name
        assert motif.probabilities.shape[1] == 4
        assert motif.probabilities.min() >= 0
        assert np.allclose(motif.probabilities.sum(axis=1), 1)
