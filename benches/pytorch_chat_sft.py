"""The PyTorch baseline of `chat_sft`: a Transformers model, on chats of equal lengths.

Logits are computed for the assistant's tokens alone.
"""

import json
import random
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import torch
from pytorch_flops import Step, counted
from pytorch_head import head_loss
from pytorch_trainer import parse
from pytorch_training import flag_parser, runs_of_length, seed, train, typical_length
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

Chat = list[dict[str, str]]
# Each token's id, and whether it is trained.
Sample = Sequence[tuple[int, bool]]

# More would only add to the baseline's memory.
CHATS_READ = 5000


class Batch(NamedTuple):
    ids: torch.Tensor
    # For each trained token: the place of the token before it in the flattened batch, and its id.
    places: torch.Tensor
    targets: torch.Tensor


def encode(chat: Chat, tokenizer: PreTrainedTokenizerBase) -> Sample:
    """Trains each answer, from the end of its header to the end token."""

    def ids_of(turns: Chat, prompt: bool = False) -> list[int]:
        text = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=prompt)
        return tokenizer(str(text), add_special_tokens=False, verbose=False)["input_ids"]

    ids = ids_of(chat)
    trained = [False] * len(ids)
    for number, turn in enumerate(chat):
        if number > 0 and turn["role"] == "assistant":
            for at in range(len(ids_of(chat[:number], True)), len(ids_of(chat[: number + 1]))):
                trained[at] = True
                if ids[at] == tokenizer.eos_token_id:
                    break
    return list(zip(ids, trained, strict=True))


def samples(files: list[Path], tokenizer: PreTrainedTokenizerBase, length: int) -> Iterator[Sample]:
    """The chats in a random order, each cut to `length`, less those with no answer left."""
    lines = [line for file in files for line in file.read_bytes().splitlines() if line.strip()]
    random.shuffle(lines)
    for line in lines:
        sample = encode(json.loads(line)["messages"], tokenizer)[:length]
        if any(trained for _, trained in sample):
            yield sample


def collate(model: PreTrainedModel, run: Sequence[Sample], device: str) -> Step[Batch]:
    """The last token predicts nothing, so the model is spared it."""
    ids, trained = torch.tensor(run, device=device).unbind(-1)
    places = trained[:, 1:].flatten().nonzero().flatten()
    batch = Batch(ids[:, :-1].contiguous(), places, ids[:, 1:].flatten()[places])
    return counted(batch, model, run, len(places))


def answer_loss(model: PreTrainedModel, batch: Batch) -> torch.Tensor:
    hidden = model.base_model(batch.ids, use_cache=False).last_hidden_state
    answers = hidden.flatten(0, 1).index_select(0, batch.places)
    weights = answers.new_ones(len(answers), dtype=torch.float32) / len(answers)
    return head_loss(answers, model.get_output_embeddings().weight, batch.targets, weights)


def main() -> None:
    parser = flag_parser(__doc__, "max-length")
    parser.add_argument(
        "--data", type=Path, nargs="+", required=True, help="JSON lines with `messages`"
    )
    parser.add_argument("--init", required=True, help="a model's folder or Hub id")
    flags = parse(parser)

    seed()
    tokenizer = AutoTokenizer.from_pretrained(flags.init)
    model = AutoModelForCausalLM.from_pretrained(
        flags.init, dtype=torch.float32, attn_implementation="sdpa"
    )
    chats = list(islice(samples(flags.data, tokenizer, flags.max_length), CHATS_READ))
    runs = runs_of_length(typical_length(chats, flags.tokens_per_step), chats, flags)
    steps = [collate(model, run, flags.device) for run in runs]
    train(model, steps, partial(answer_loss, model), flags, lr=2e-5)


if __name__ == "__main__":
    main()
