"""The Numba parser for cytosine tables of any layout."""

import numpy as np

from epiweave.io.fasta import BASE_CODES, BASES
from epiweave.io.limits import MAX_CONTIG_LENGTH
from epiweave.io.name_interning import FNV_BASIS, FNV_PRIME
from epiweave.numerics.kernels import compile_kernel

_N = BASES.index("N")
_NUMERIC_ROLES = ["position", "methylated", "unmethylated", "covered", "fraction", "percent"]
ROLES = [*_NUMERIC_ROLES, "chrom", "strand", "context", "-"]
_POSITION, _METHYLATED, _UNMETHYLATED, _COVERED, _FRACTION, _PERCENT = range(len(_NUMERIC_ROLES))
_CHROM, _STRAND, _CONTEXT = map(ROLES.index, ["chrom", "strand", "context"])
_NEWLINE, _SPACE, _HASH, _ZERO, _DOT, _MINUS, _PLUS, _C, _G, _H = b"\n #0.-+CGH"
_LOWER_E, _UPPER_E, _TAB, _RETURN = b"eE\t\r"


@compile_kernel
def parse_calls(
    text: np.ndarray,
    cursor: int,
    roles: np.ndarray,
    separator: int,
    first_position: int,
    upstream: int,
) -> tuple[np.ndarray, np.ndarray, int, int]:
    """Return the calls, contig runs, complete line count and first invalid line's offset.

    The offset is -1 if all lines are valid. `roles` has each column's index in ROLES. The calls are
    five arrays: position, methylated, covered, minus and flanks. A run of calls on one contig has
    the name's hash, start offset and end offset, then the index of its first call. `text` must end
    with a newline, which terminates every scan. Parsing the fields in a separate kernel would halve
    the speed.
    """
    n_lines = 0
    for byte in text[cursor:]:
        n_lines += byte == _NEWLINE
    table, runs = np.empty((5, n_lines), np.int32), np.empty((n_lines, 4), np.int64)
    numbers, n_rows, n_runs = np.full(_CHROM, -1.0), 0, 0
    for line in range(n_lines):
        line_start, is_valid = cursor, True
        while text[cursor] == _SPACE or text[cursor] == _TAB or text[cursor] == separator:
            cursor += 1
        if text[cursor] != _NEWLINE and text[cursor] != _RETURN and text[line_start] != _HASH:
            cursor = line_start
            digest = name_start = name_end = minus = flanks = 0
            for column in range(len(roles)):
                if column:
                    is_valid = text[np.uint64(cursor)] == separator
                    if not is_valid:
                        break
                    cursor += 1
                role, field_start = roles[column], cursor
                if role < _CHROM:
                    integer = 0
                    while _ZERO <= text[np.uint64(cursor)] <= _ZERO + 9:
                        integer = integer * 10 + text[np.uint64(cursor)] - _ZERO
                        cursor += 1
                    numbers[role], is_valid = integer, cursor - field_start <= 18
                    if text[np.uint64(cursor)] > _SPACE and text[np.uint64(cursor)] != separator:
                        cursor, numbers[role] = _parse_number_suffix(
                            text, field_start, cursor, integer
                        )
                    is_terminated = (
                        text[np.uint64(cursor)] <= _SPACE or text[np.uint64(cursor)] == separator
                    )
                    is_valid &= is_terminated and cursor > field_start
                elif role == _CHROM:
                    digest = FNV_BASIS
                    while (
                        text[np.uint64(cursor)] >= _SPACE and text[np.uint64(cursor)] != separator
                    ):
                        digest = (digest ^ text[np.uint64(cursor)]) * FNV_PRIME
                        cursor += 1
                    name_start, name_end, is_valid = field_start, cursor, text[field_start] > _SPACE
                    is_valid &= cursor > field_start
                else:
                    while (
                        text[np.uint64(cursor)] >= _SPACE and text[np.uint64(cursor)] != separator
                    ):
                        cursor += 1
                    if role == _STRAND:
                        minus = text[field_start] in (_MINUS, _G)
                        is_valid = minus or text[field_start] in (_PLUS, _C, _DOT)
                        is_valid &= cursor == field_start + 1
                    elif role == _CONTEXT:
                        flanks = _encode_flanks(text, field_start, cursor, upstream)
                if not is_valid:
                    break
            methylated, covered = _compute_read_counts(
                numbers[_METHYLATED],
                numbers[_UNMETHYLATED],
                numbers[_COVERED],
                numbers[_PERCENT] / 100 if numbers[_FRACTION] < 0 else numbers[_FRACTION],
            )
            is_valid &= first_position <= numbers[_POSITION] <= MAX_CONTIG_LENGTH
            is_valid &= numbers[_POSITION] == np.floor(numbers[_POSITION])
            is_valid &= (
                text[cursor] == separator
                or text[cursor] == _NEWLINE
                or _is_blank_to_end(text, cursor)
            )
            if not (is_valid and 0 <= methylated <= covered <= MAX_CONTIG_LENGTH):
                return table[:, :0], runs[:0], line, line_start
            if n_runs == 0 or runs[n_runs - 1, 0] != digest:
                runs[n_runs, 0], runs[n_runs, 1] = digest, name_start
                runs[n_runs, 2], runs[n_runs, 3] = name_end, n_rows
                n_runs += 1
            table[0, n_rows], table[1, n_rows] = numbers[_POSITION] - first_position, methylated
            table[2, n_rows], table[3, n_rows], table[4, n_rows] = covered, minus, flanks
            n_rows += 1
        while text[np.uint64(cursor)] != _NEWLINE:
            if text[cursor] == _RETURN and not _is_blank_to_end(text, cursor):  # a bare CR
                return table[:, :0], runs[:0], line, line_start
            cursor += 1
        cursor += 1
    return table[:, :n_rows], runs[:n_runs], n_lines, -1


@compile_kernel
def _is_blank_to_end(text: np.ndarray, cursor: int) -> bool:
    while text[cursor] in (_SPACE, _TAB, _RETURN):
        cursor += 1
    return text[cursor] == _NEWLINE


@compile_kernel
def _parse_number_suffix(
    text: np.ndarray, start: int, cursor: int, integer: int
) -> tuple[int, float]:
    """Parse decimals and an exponent, as in R's 1e+05. Return the cursor and the value.

    A dot without digits is NaN. Parsing stops at the first invalid byte.
    """
    value, scale, has_digits = float(integer), 1.0, cursor > start
    if text[cursor] == _DOT:
        cursor += 1
        while _ZERO <= text[cursor] <= _ZERO + 9:
            if scale < 1e15:
                value, scale = value * 10 + (text[cursor] - _ZERO), scale * 10
            cursor, has_digits = cursor + 1, True
    if has_digits and text[cursor] in (_LOWER_E, _UPPER_E):
        exponent_cursor = cursor + 1 + (text[cursor + 1] in (_MINUS, _PLUS))
        is_negative, exponent = text[cursor + 1] == _MINUS, 0.0
        while _ZERO <= text[exponent_cursor] <= _ZERO + 9:
            exponent, exponent_cursor = (
                min(exponent * 10 + (text[exponent_cursor] - _ZERO), 99.0),
                exponent_cursor + 1,
            )
            cursor = exponent_cursor
        if is_negative:
            scale *= 10.0**exponent
        else:
            value *= 10.0**exponent
    return cursor, value / scale if has_digits else np.nan


@compile_kernel
def _compute_read_counts(
    methylated: float, unmethylated: float, covered: float, level: float
) -> tuple[float, float]:
    """Return methylated and total read counts, or -1 if the arguments are inconsistent.

    A negative argument denotes an absent column.
    """
    if np.isnan(level):  # a missing level means no call, not 0%
        return 0.0 if covered <= 0 else -1.0, 0.0
    if level > 1:
        return -1.0, -1.0
    if level < 0:
        covered = methylated + unmethylated if covered < 0 else covered
    elif covered < 0:  # one observation by majority vote; none for a tie
        return 1.0 * (level > 0.5), 1.0 * (level != 0.5)
    else:
        methylated = np.rint(level * covered)
    are_integers = methylated == np.floor(methylated) and covered == np.floor(covered)
    return methylated if are_integers else -1.0, covered


@compile_kernel
def _encode_flanks(text: np.ndarray, start: int, end: int, upstream: int) -> int:
    code = 0
    for offset in (-1, 1, 2):
        index = start + upstream + offset
        is_in_field = start <= index < end
        # Encode the H of CHG and CHH as A: the context only requires a base other than G.
        code = code * 5 + (
            _N if not is_in_field else 0 if text[index] == _H else BASE_CODES[text[index]]
        )
    return code
