"""Reads molecules, and cuts them into the tokens that `smiles_gpt` uses."""

import gzip
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

ATOM = re.compile(r"\[[^\[\]]*\]|Br|Cl|%\d\d|.")
SPECIAL_TOKENS = ["<pad>", "<bos>", "<eos>"]
PAD, START, END = range(len(SPECIAL_TOKENS))


def lines(path: Path) -> Iterator[str]:
    """The molecules of a one-column file with a header."""
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as file:
        next(file)
        yield from map(str.strip, file)


def tokenize(path: Path, at_most: int | None = None) -> tuple[list[bytes], list[str]]:
    """Each molecule's ids, and each id's token. A limit takes them evenly from the whole file."""
    stride = math.ceil(sum(1 for _ in lines(path)) / at_most) if at_most else 1
    ids: dict[str, int] = defaultdict(count(len(SPECIAL_TOKENS)).__next__)
    molecules = [
        bytes([START, *map(ids.__getitem__, ATOM.findall(line)), END])
        for line in islice(lines(path), 0, None, stride)
    ]
    return molecules, [*SPECIAL_TOKENS, *ids]
