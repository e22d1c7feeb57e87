"""Documents from the mappings of Python, which may hold the numbers of NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nlmeval.base.documents import MAX_DEPTH, Document, Key


def document_from_mapping(content: Mapping[str, Any], source: str) -> Document:
    """Make a document from a deep copy of a mapping, with only the types that a YAML file gives.

    >>> document_from_mapping({"range": (np.int64(40), np.float32(0.1)), "recode": {1: "F"}}, "x").content
    {'range': [40, 0.1], 'recode': {'1': 'F'}}
    """
    document = Document(source, {}, {})
    document.content.update(_plain_copy(content, (), document))
    return document


def _plain_copy(value: object, key: Key, document: Document) -> Any:
    if len(key) > MAX_DEPTH:
        raise document.error(key[:1], f"is nested more than {MAX_DEPTH} deep, or contains itself.")
    if isinstance(value, np.ndarray):
        value = list(value) if value.ndim else value[()]
    if isinstance(value, Mapping):
        copy = {str(name): _plain_copy(item, (*key, str(name)), document) for name, item in value.items()}
        if len(copy) < len(value):
            raise document.error(key, "has a key twice, as text and as a number.", "keep one.")
        return copy
    if isinstance(value, list | tuple):
        return [_plain_copy(item, (*key, position), document) for position, item in enumerate(value)]
    if isinstance(value, np.floating):
        return float(np.format_float_scientific(value))  # so that a 32-bit 0.1 stays 0.1
    return value.item() if isinstance(value, np.generic) else value
