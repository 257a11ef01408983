"""Prints the ids and the decoded text that each tokenizer gives for each text, as JSON."""

import json
import sys
from pathlib import Path

from tokenizers import Tokenizer
from transformers import AutoTokenizer, PreTrainedTokenizerFast


def answers(folder: str, texts: list[str]) -> list[tuple[list[int], str]]:
    file = f"{folder}/tokenizer.json"
    ids = [encoding.ids for encoding in Tokenizer.from_file(file).encode_batch(texts)]
    auto = AutoTokenizer.from_pretrained(folder)
    assert auto(texts)["input_ids"] == ids
    assert PreTrainedTokenizerFast(tokenizer_file=file)(texts)["input_ids"] == ids
    assert len(auto) == len(json.loads(Path(file).read_bytes())["model"]["vocab"])
    return [(row, auto.decode(row)) for row in ids]


request = json.loads(Path(sys.argv[1]).read_bytes())
print(json.dumps([answers(folder, request["texts"]) for folder in request["folders"]]))
