"""The exception for invalid user input, and functions that format its message."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice


class InputError(Exception):
    """Invalid user input: its location (`source`), the `cause`, and a `hint` to fix it."""

    def __init__(self, source: object, cause: str, hint: str) -> None:
        super().__init__(source, cause, hint)

    def __str__(self) -> str:
        source, cause, hint = self.args
        return f"{source}: {cause}. {hint}."


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """Convert an InputError to SystemExit, which prints the message without a traceback."""
    try:
        yield
    except InputError as error:
        raise SystemExit(f"Error: {error}") from None


def format_examples(values: Iterable[object], max_count: int = 4) -> str:
    """Quote the first `max_count` values, with an ellipsis if there are more."""
    quoted_values = [repr(str(value)) for value in islice(values, max_count + 1)]
    return (
        ", ".join(quoted_values[:max_count]) + (", ..." if len(quoted_values) > max_count else "")
        or "none"
    )


def suggest_choice(name: str, choices: Iterable[str]) -> str:
    """Return the hint for an unknown `name`: its closest match, or else the valid choices."""
    valid_names = list(choices)
    close_matches = get_close_matches(name.lower(), valid_names, n=1)
    return (
        f"Change it to {close_matches[0]!r}"
        if close_matches
        else f"Use one of {format_examples(valid_names, 20)}"
    )
