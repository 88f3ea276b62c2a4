import pytest

from epiweave.errors import InputError
from epiweave.io.alignments.bam import BamReads
from reads import import_source, read_stored_fragments, write_bam

ATAC_SHIFT = "alignmentSieve -b in.bam --ATACshift -o out.bam"
DEEPTOOLS_3 = "samtools cat -o out.bam /tmp/_deeptools_k2x.bam"


def import_pair(directory, commands, **options):
    """Return the fragment of a pair that is aligned at 1004-1195."""
    fragment = ("chr1", 1008, 1190, "A")
    path = write_bam(directory / "a.bam", [fragment], commands=commands)
    ((_, start, end, _),) = read_stored_fragments(
        import_source(BamReads(path, **options), directory)[1]
    )
    return start, end


@pytest.mark.parametrize(
    ("commands", "tn5_shifted", "expected"),
    [
        ([], "auto", (1008, 1190)),
        (["bwa mem", ATAC_SHIFT, "samtools sort"], "auto", (1004, 1195)),
        (["alignmentSieve --shift 4 -5 5 -4 -b in.bam"], "auto", (1004, 1195)),
        (["alignmentSieve --shift 4 -4"], "auto", (1004, 1194)),
        (["alignmentSieve --minMappingQuality 30", "other --shift 4 -5"], "auto", (1008, 1190)),
        ([ATAC_SHIFT], False, (1008, 1190)),
        ([], True, (1004, 1195)),
    ],
)
def test_bam_reads_applies_remaining_shift(tmp_path, commands, tn5_shifted, expected):
    assert import_pair(tmp_path, commands, tn5_shifted=tn5_shifted) == expected


@pytest.mark.parametrize(
    ("commands", "forward_cigar", "sequence", "expected"),
    [
        ([DEEPTOOLS_3], "20M", None, (1004, 1195)),
        ([DEEPTOOLS_3], "20M", "A" * 20, (1008, 1190)),
        ([], "21M", None, (1004, 1195)),
        ([], "20M", None, (1008, 1190)),
    ],
)
def test_bam_reads_detects_deeptools_output(tmp_path, commands, forward_cigar, sequence, expected):
    fields = {"tags": [], "query_sequence": sequence}
    fragment = ("chr1", 1008, 1190, "A", fields | {"cigarstring": forward_cigar}, fields)
    (tmp_path / "cells").mkdir()
    write_bam(tmp_path / "cells/A.bam", [fragment], commands=commands)
    assert read_stored_fragments(import_source(BamReads(tmp_path / "cells"), tmp_path)[1]) == [
        ("chr1", *expected, "A")
    ]


@pytest.mark.parametrize("option", ["--shift 4 -4", "--shift 4 -5 0 0"])
def test_bam_reads_rejects_inconsistent_shifts(tmp_path, option):
    with pytest.raises(InputError, match=r"Set atac\.bam\.tn5_shifted"):
        import_pair(tmp_path, [ATAC_SHIFT, f"alignmentSieve {option}"])
