"""Judges sampled molecules with RDKit: their validity, uniqueness and novelty, as MOSES does.

The training set must hold canonical strings, as that of MOSES does: it is too large to convert.
"""

import argparse
from pathlib import Path

from pytorch_molecules import lines
from rdkit import Chem, rdBase  # type: ignore[import-not-found]


def canonical(smiles: str) -> str | None:
    """None if the molecule is invalid, as the empty one is."""
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles) if smiles else None
    return None if molecule is None else Chem.MolToSmiles(molecule)


def judge(samples: Path, training_set: Path | None) -> str:
    forms = [canonical(line) for line in samples.read_text().splitlines()]
    valid = [form for form in forms if form is not None]
    verdict = f"{len(forms) - len(valid):,} of {len(forms):,} are invalid"
    if not valid:
        return verdict
    distinct = set(valid)
    verdict += f"; {len(distinct) / len(valid):.1%} of the valid are distinct"
    if training_set:
        novel = distinct.difference(lines(training_set))
        verdict += f"; {len(novel) / len(distinct):.1%} of those are novel"
    return verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, help="a molecule on each line")
    parser.add_argument("--data", type=Path, help="the training set, for novelty")
    flags = parser.parse_args()
    print(judge(flags.samples, flags.data))


if __name__ == "__main__":
    main()
