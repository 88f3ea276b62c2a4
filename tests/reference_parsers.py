"""Simple reference parsers for each format. They raise ValueError on invalid input."""

import io
import re
from collections import Counter
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pysam


def parse_integer(text, minimum=0):
    if not re.fullmatch(r"\+?[0-9]+", text) or not minimum <= int(text) < 2**31:
        raise ValueError(text)
    return int(text)


def parse_rational(text):
    if not re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text):
        raise ValueError(text)
    return Fraction(min(float(text), 1e99))


def parse_count(text):
    if parse_rational(text).denominator > 1:
        raise ValueError(text)
    return int(parse_rational(text))


def split_records(content, newline=None, blank=" \t\r\n"):
    lines = io.StringIO(content.decode("utf-8-sig", "surrogateescape"), newline)
    return [line.rstrip("\r\n") for line in lines if line.strip(blank) and line[0] != "#"]


def parse_fragments(content):
    rows = []
    for line in split_records(content, "\n"):
        chrom, start, end, barcode, *rest = line.split("\t")
        copies = "".join(rest[:1]).strip()
        copies = 1 if copies in ("", ".") else max(parse_integer(copies), 1)
        if 0 < parse_integer(end) - parse_integer(start) < 8192:
            rows.append((chrom, int(start), int(end), barcode.rstrip("\r"), copies))
    return rows


def parse_cytosines(content, layout):
    """Return each call's contig, position, methylated read count and total read count."""
    calls = []
    for line in split_records(content, "\n", " \t\r\n,;"):
        chrom, *row = line.rstrip(" \r").split("\t")
        if layout == "bismark_cov":
            position, methylated, covered = (
                row[0],
                parse_count(row[3]),
                parse_count(row[3]) + parse_count(row[4]),
            )
        elif layout == "allc":
            position, methylated, covered = row[0], parse_count(row[3]), parse_count(row[4])
        else:
            level = 50 if row[2] == "." else parse_rational(row[2])
            position, methylated, covered = str(parse_count(row[0]) + 1), level > 50, level != 50
        calls.append((chrom, parse_count(position) - 1, int(methylated), int(covered)))
    return calls


def read_bam_fragments(path, min_mapq=30):
    """Return the fragments of a BAM, with its records parsed by htslib."""
    fragment_counts, pending = Counter(), {}
    with pysam.AlignmentFile(str(path)) as bam:
        for read in bam:
            is_aligned = read.reference_id >= 0 and read.reference_start >= 0 and read.cigartuples
            if read.flag & 0xB04 or not is_aligned or (read.is_paired and not read.is_proper_pair):
                continue
            if read.is_paired and read.query_name == "*":
                continue
            if read.is_paired and pending.setdefault(read.query_name, read) is read:
                continue
            mates = [pending.pop(read.query_name), read] if read.is_paired else [read]
            tags = (mate.get_tag("CB") for mate in mates if mate.has_tag("CB"))
            barcodes = {str(tag) for tag in tags if isinstance(tag, str | int) and tag != ""}
            span = _compute_fragment_span(*sorted(mates, key=lambda mate: mate.is_reverse))
            if span and len(barcodes) == 1 and min(m.mapping_quality for m in mates) >= min_mapq:
                fragment_counts[read.reference_name, *span, *barcodes, 1] += 1
    return sorted(fragment_counts.elements())


def _compute_fragment_span(first, second=None):
    if second is None:
        site = max(first.reference_end - 6, 0) if first.is_reverse else first.reference_start + 4
        return min(site, 2**31 - 1), min(site, 2**31 - 1)
    start, end = first.reference_start + 4, second.reference_end - 5
    is_fr_pair = first.is_reverse < second.is_reverse and first.reference_id == second.reference_id
    return (start, end) if is_fr_pair and 0 < end - start < 8192 else None


def parse_mtx(content):
    lines = [line.split() for line in content.splitlines() if line.strip()]
    sizes, *entries = (fields for fields in lines[1:] if not fields[0].startswith(b"%"))
    n_rows, n_columns, n_entries = map(int, sizes)
    values = np.zeros((n_rows, n_columns))
    for row, column, value in entries:
        values[parse_integer(row.decode(), 1) - 1, parse_integer(column.decode(), 1) - 1] += float(
            value
        )
    if len(entries) != n_entries:
        raise ValueError("entries are missing")
    return values.astype(np.float32).tolist()


def densify_csr(data, indices, indptr, shape):
    values = np.zeros(shape)
    if (len(indptr), indptr[0], indptr[-1], len(indices)) != (shape[0] + 1, 0, *[len(data)] * 2):
        raise ValueError("data, indices and indptr have inconsistent lengths")
    for row, (start, end) in enumerate(pairwise(indptr)):
        for index in range(start, start + parse_integer(str(end - start))):
            values[row, parse_integer(str(indices[index]))] += data[index]
    return values.tolist()


def parse_fasta(content):
    sequences = {}
    for line in content.removeprefix(b"\xef\xbb\xbf").split(b"\n"):
        if line.startswith(b">"):
            sequences[name := line[1:].decode(errors="replace").split()[0]] = ""
        elif line.strip():
            sequences[name] += re.sub(r"[^ACGT]", "N", "".join(line.decode().upper().split()))
    return sequences


def parse_bed(content):
    """Parse BED coordinates, skipping title lines before the first record."""
    rows = []
    for line in split_records(content, blank=' \t\n,;"'):
        fields = line.split("\t") if "\t" in line else re.split(r" *[,;] *| +", line.strip())
        try:
            chrom, start, end = (field.strip().strip('"') for field in fields[:3])
            rows.append([chrom, parse_count(start), max(parse_count(end), parse_count(start) + 1)])
        except ValueError:
            if rows:
                raise
    return rows


def parse_gene_rows(content):
    rows = [line.split("\t") for line in split_records(content, blank=' \t\n,;"')]
    rows = rows[: next((index for index, row in enumerate(rows) if row[0][:1] == ">"), None)]
    return [[r[0], int(r[3]) - 1, int(r[4]), r[6]] for r in rows if r[2].endswith("gene")]


def parse_gmt(content):
    """Return the genes of each set, without duplicate sets."""
    gene_sets = {}
    for line in split_records(content, blank=' \t\n,;"'):
        name, *rest = (re.sub(r'^"(.*)"$', r"\1", field).strip() for field in line.split("\t"))
        if any(rest[1:]):
            genes = [re.sub(r",[0-9.]+$", "", gene) for gene in rest[1:]]
            gene_sets[name, frozenset(genes)] = [gene for gene in dict.fromkeys(genes) if gene]
    return list(gene_sets.values())
