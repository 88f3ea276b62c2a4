"""The definition of a feature space."""

from typing import NotRequired, ReadOnly, TypedDict


class FeatureSpace(TypedDict):
    """An entry of an assay's `spaces`, or a space that the workflow derives."""

    kind: ReadOnly[str]
    size: NotRequired[ReadOnly[int]]
    path: NotRequired[ReadOnly[str]]
    upstream: NotRequired[ReadOnly[int]]
    downstream: NotRequired[ReadOnly[int]]
    context: NotRequired[ReadOnly[str]]
