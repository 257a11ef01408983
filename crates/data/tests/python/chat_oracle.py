"""Prints Transformers' ids and assistant masks for the chats in the request file."""

import json
import sys
from pathlib import Path

from transformers import PreTrainedTokenizerFast


def main() -> None:
    request = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    # This class runs tokenizer.json as it is. Those that AutoTokenizer picks in Transformers 5
    # may swap its stages: GPT2Tokenizer drops SmolLM2's splitting of digits.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(request["tokenizer"])
    template = request["template"]
    masks = template is not None and "endgeneration" in template
    answers = []
    for chat in request["chats"]:
        encoded = tokenizer.apply_chat_template(
            chat["messages"],
            tools=chat.get("tools"),
            chat_template=template,
            return_dict=True,
            return_assistant_tokens_mask=masks,
        )
        answers.append([encoded["input_ids"], encoded.get("assistant_masks")])
    json.dump(answers, sys.stdout)


if __name__ == "__main__":
    main()
