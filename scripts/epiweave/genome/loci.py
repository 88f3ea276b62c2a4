"""Parsing of user-written loci, such as chr1:1,000-2,000."""

import re

_LOCUS = re.compile(r"(.+):\s*(\d[\d,]*)\s*-\s*(\d[\d,]*)")


def parse_locus(text: str) -> tuple[str, int, int] | None:
    """Convert a 1-based, inclusive genome browser locus to 0-based, half-open coordinates."""
    if match := _LOCUS.fullmatch(text.strip()):
        first, last = (int(number.replace(",", "")) for number in match.groups()[1:])
        return match[1], max(first - 1, 0), last
    return None
