"""Cover of a directed graph by small, dense groups. -1 marks an unassigned cell."""

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.numerics.kernels import compile_kernel

# After this many moves, each further move raises a cell's inertia, which ensures convergence.
BURN_IN_MOVES = 10
COOLING_RATE = 1.05
# A cell's affinity to a group: summed outgoing edge weight times summed incoming edge weight.
_AFFINITY = np.dtype([("slot", np.int32), ("strength", np.float32)])
_STALE = -1

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]  # CSR data, indices and indptr


def compute_graph_cover(
    graph: csr_matrix, min_size: int, rng: np.random.Generator, *, dissolve: bool = False
) -> np.ndarray:
    """Assign cells to groups, each seeded with more than `min_size` cells.

    With `dissolve`, the cells of groups that shrink below `min_size` are reassigned.
    """
    outgoing, incoming = ((g.data, g.indices, g.indptr) for g in (graph, graph.T.tocsr()))
    in_degrees = np.diff(incoming[2])
    groups = _optimise_groups(
        outgoing, incoming, _seed_groups(outgoing, incoming, in_degrees, min_size, rng), rng
    )
    if dissolve:
        groups[np.bincount(groups + 1)[groups + 1] < min_size] = -1
        groups = _optimise_groups(outgoing, incoming, groups, rng)
    return np.unique(np.append(groups, -1), return_inverse=True)[1][:-1].astype(np.int32) - 1


def _optimise_groups(
    outgoing: Edges, incoming: Edges, groups: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Move cells to their best group until convergence. A slot is a group index plus 1.

    Few cells move after the first sweeps, so a cell's affinities are cached until a neighbour
    moves.
    """
    slots = groups + 1
    sizes, n_moves = np.bincount(slots), np.zeros(len(slots), int)
    affinities, n_affinities = (
        np.empty(len(outgoing[0]), _AFFINITY),
        np.full(len(slots), _STALE, np.int32),
    )
    has_moved = True
    while has_moved:
        order = rng.permutation(len(slots))
        has_moved = _sweep(
            outgoing, incoming, order, slots, sizes, n_moves, affinities, n_affinities
        )
    return slots - 1


@compile_kernel
def _seed_groups(
    outgoing: Edges,
    incoming: Edges,
    in_degrees: np.ndarray,
    min_size: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Seed the groups. `in_degrees` is updated to count only edges from uncovered cells."""
    weights, sources, indptr = incoming
    groups, weight_to_seed = np.full(len(in_degrees), -1, np.int32), np.zeros(len(in_degrees))
    for group in range(len(groups)):
        cumulative_weights = np.cumsum(in_degrees * ((in_degrees >= min_size) & (groups < 0)))
        if cumulative_weights[-1] == 0:
            break
        seed_cell = int(
            np.searchsorted(cumulative_weights, rng.random() * cumulative_weights[-1], "right")
        )
        groups[seed_cell] = group
        _update_in_degrees(outgoing, seed_cell, in_degrees)
        for edge in range(indptr[seed_cell], indptr[seed_cell + 1]):
            member = sources[edge]
            if groups[member] < 0:
                groups[member], weight_to_seed[member] = group, weights[edge]
                _update_in_degrees(outgoing, member, in_degrees)
    return _assign_uncovered_cells(outgoing, groups, weight_to_seed)


@compile_kernel
def _update_in_degrees(outgoing: Edges, cell: int, in_degrees: np.ndarray) -> None:
    for target in _get_neighbours(outgoing, cell):
        in_degrees[target] -= 1


@compile_kernel
def _assign_uncovered_cells(
    outgoing: Edges, groups: np.ndarray, weight_to_seed: np.ndarray
) -> np.ndarray:
    """Assign each uncovered cell to the seed at the end of its strongest two-edge path."""
    weights, targets, indptr = outgoing
    assigned = groups.copy()
    for cell in np.flatnonzero(groups < 0):
        best_strength = 0.0
        for edge in range(indptr[cell], indptr[cell + 1]):
            strength = weights[edge] + weight_to_seed[targets[edge]]
            if groups[targets[edge]] >= 0 and strength > best_strength:
                assigned[cell], best_strength = groups[targets[edge]], strength
    return assigned


@compile_kernel
def _sweep(
    outgoing: Edges,
    incoming: Edges,
    order: np.ndarray,
    slots: np.ndarray,
    sizes: np.ndarray,
    n_moves: np.ndarray,
    affinities: np.ndarray,
    n_affinities: np.ndarray,
) -> bool:
    """Visit each cell once, and return whether any moved.

    A cell's entries in `affinities` start at the same offset as its outgoing edges.
    """
    outgoing_sums, incoming_sums = (
        np.zeros(len(sizes), np.float32),
        np.zeros(len(sizes), np.float32),
    )
    starts, has_moved = outgoing[2], False
    for cell in order:
        targets, cell_affinities = _get_neighbours(outgoing, cell), affinities[starts[cell] :]
        if n_affinities[cell] == _STALE:
            _sum_weights_by_slot(outgoing, cell, slots, outgoing_sums)
            _sum_weights_by_slot(incoming, cell, slots, incoming_sums)
            n_affinities[cell] = _write_affinities(
                targets, slots, outgoing_sums, incoming_sums, cell_affinities
            )
        current_slot, inertia = slots[cell], COOLING_RATE ** max(n_moves[cell] - BURN_IN_MOVES, 0)
        best_slot = _select_best_slot(
            cell_affinities[: n_affinities[cell]], sizes, current_slot, inertia
        )
        if best_slot != current_slot:
            sizes[current_slot] -= 1
            sizes[best_slot] += 1
            n_moves[cell] += 1
            slots[cell], has_moved = best_slot, True
            for target in targets:
                n_affinities[target] = _STALE
            for source in _get_neighbours(incoming, cell):
                n_affinities[source] = _STALE
    return has_moved


@compile_kernel
def _get_neighbours(edges: Edges, cell: int) -> np.ndarray:
    _, neighbours, indptr = edges
    return neighbours[indptr[cell] : indptr[cell + 1]]


@compile_kernel
def _sum_weights_by_slot(edges: Edges, cell: int, slots: np.ndarray, sums: np.ndarray) -> None:
    weights, neighbours, indptr = edges
    sums[:] = 0
    for edge in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
        sums[np.uint32(slots[np.uint32(neighbours[edge])])] += weights[edge]


@compile_kernel
def _write_affinities(
    targets: np.ndarray,
    slots: np.ndarray,
    outgoing_sums: np.ndarray,
    incoming_sums: np.ndarray,
    affinities: np.ndarray,
) -> int:
    """Write each group's affinity once, branch-free, and return their count.

    `outgoing_sums` is overwritten.
    """
    outgoing_sums[0], count = 0, 0
    for target in targets:
        slot = np.uint32(slots[np.uint32(target)])
        strength = outgoing_sums[slot] * incoming_sums[slot]
        affinities[count]["slot"], affinities[count]["strength"] = slot, strength
        count += strength > 0
        outgoing_sums[slot] = 0
    return count


@compile_kernel
def _select_best_slot(
    affinities: np.ndarray, sizes: np.ndarray, current_slot: int, inertia: float
) -> int:
    """Maximise affinity over squared group size, where the size includes the cell."""
    best_slot, best_score = current_slot, 0.0
    for affinity in affinities:
        slot = affinity["slot"]
        if slot == current_slot:
            score = inertia * affinity["strength"] / sizes[slot] ** 2
        else:
            score = affinity["strength"] / (sizes[slot] + 1) ** 2
        if score > best_score:
            best_slot, best_score = slot, score
    return best_slot
