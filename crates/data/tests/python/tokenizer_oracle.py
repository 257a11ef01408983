"""Prints the ids and the decoded text that each tokenizer gives for each text, as JSON.

A request may also give `attributes` that each tokenizer must have in Transformers.
"""

import json
import sys
from pathlib import Path

from tokenizers import Tokenizer
from transformers import AutoTokenizer, PreTrainedTokenizerFast


def answers(folder: str, texts: list[str], attributes: dict) -> list[tuple[list[int], str]]:
    file = f"{folder}/tokenizer.json"
    ids = [encoding.ids for encoding in Tokenizer.from_file(file).encode_batch(texts)]
    auto = AutoTokenizer.from_pretrained(folder)
    assert auto(texts)["input_ids"] == ids
    assert PreTrainedTokenizerFast(tokenizer_file=file)(texts)["input_ids"] == ids
    stored = json.loads(Path(file).read_bytes())
    vocab = stored["model"]["vocab"] | {it["content"]: it["id"] for it in stored["added_tokens"]}
    assert auto.get_vocab() == vocab and len(auto) == len(vocab)
    for name, value in attributes.items():
        assert getattr(auto, name) == value, (name, getattr(auto, name))
    return [(row, auto.decode(row)) for row in ids]


request = json.loads(Path(sys.argv[1]).read_bytes())
texts, attributes = request["texts"], request.get("attributes", {})
print(json.dumps([answers(folder, texts, attributes) for folder in request["folders"]]))
