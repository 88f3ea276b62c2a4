"""Export of fragment stores to fragments files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pysam

from epiweave.assays.atac.fragments.store import FragmentStore
from epiweave.assays.atac.spaces import merge_store_contigs
from epiweave.genome.contigs import Contigs
from epiweave.io.bgzf import compress_bgzf
from epiweave.io.fragments.records import LENGTH_BITS, MAX_FRAGMENT_LENGTH
from epiweave.io.text import BGZF_EOF
from epiweave.numerics.parallel import map_ordered, split_into_blocks

_MAX_TBI_CONTIG_LENGTH = 1 << 29


def export_fragments(groups: Mapping[Path, Sequence[FragmentStore]]) -> None:
    """Write position-sorted, indexed bgzip files, with cell names as the barcodes."""
    for path, stores in groups.items():
        _write_fragments_file(stores, path)

    def write_index(path: Path) -> None:
        needs_csi = bool(merge_store_contigs(groups[path]).lengths.max() > _MAX_TBI_CONTIG_LENGTH)
        pysam.tabix_index(str(path), preset="bed", csi=needs_csi, force=True)

    list(map_ordered(write_index, groups))


def _write_fragments_file(stores: Sequence[FragmentStore], path: Path) -> None:
    contigs = merge_store_contigs(stores)
    fragments = np.concatenate([_read_remapped_fragments(store, contigs) for store in stores])
    cell_names = pa.array([name for store in stores for name in store.cells.index], pa.string())
    depths = np.concatenate([store.cells["n_fragments"] for store in stores])
    cell_indices = np.repeat(np.arange(len(depths), dtype=np.int32), depths)
    order = np.argsort(fragments, kind="stable")

    def compress_block(rows: slice) -> bytes:
        return compress_bgzf(
            _format_lines(
                fragments[order[rows]], cell_names.take(cell_indices[order[rows]]), contigs
            )
        )

    with open(path, "wb") as file:
        file.writelines(map_ordered(compress_block, split_into_blocks(len(order), 1 << 18)))
        file.write(BGZF_EOF)


def _read_remapped_fragments(store: FragmentStore, contigs: Contigs) -> np.ndarray:
    fragments, _ = store.read()
    shifts = contigs.offsets[contigs.find_indices(store.contigs.names)] - store.contigs.offsets[:-1]
    return fragments + (
        shifts[store.contigs.map_from_axis(fragments >> LENGTH_BITS)[0]] << LENGTH_BITS
    )


def _format_lines(fragments: np.ndarray, cell_names: pa.Array, contigs: Contigs) -> bytes:
    """Format fragments as BED lines. A single insertion has length 1.

    Duplicates are not stored, so the read count is always 1.
    """
    contig, start = contigs.map_from_axis(fragments >> LENGTH_BITS)
    end = start + np.maximum(fragments & MAX_FRAGMENT_LENGTH, 1)
    positions = (pa.array(column).cast(pa.string()) for column in (start, end))
    chrom = pa.array(contigs.names).take(contig)
    lines = pc.binary_join_element_wise(chrom, *positions, cell_names, "1\n", "\t")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_py().encode()
