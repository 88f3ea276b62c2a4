"""Cytosine sequence contexts."""

import re
from itertools import product

import numpy as np

from epiweave.io.fasta import BASES

# Patterns match one base upstream of the cytosine and two downstream. In NOMe-seq, GCG is
# ambiguous, CCG is methylated off target, and GCCC is uninformative about conversion.
_PATTERNS = {"CG": ".G.", "CH": ".[ACT].", "GCH": "G[ACT].", "WCG": "[AT]G.", "CCC": "[^G]CC"}
_FLANKS = ["".join(bases) for bases in product(BASES, repeat=3)]

# A boolean mask per context, indexed by flank code.
CONTEXT_MASKS = {
    context: np.array([bool(re.fullmatch(pattern, flanks)) for flanks in _FLANKS])
    for context, pattern in _PATTERNS.items()
}
SYMMETRIC_CONTEXTS = ("CG", "WCG")
NOME_CONTEXTS = ("GCH", "WCG")
MIN_UNKNOWN_UPSTREAM_CODE = _FLANKS.index("NAA")


def format_level_column(context: str) -> str:
    """Return the `obs` column of the global methylation level in `context`, such as mCG."""
    return f"m{context}"
