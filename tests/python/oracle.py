"""Prints what Transformers and PyTorch make of two exports, for tests/library/transformers.rs."""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def load(folder):
    model, problems = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(problems.values()), problems
    return model


def adamw(model, epsilon=1e-8):
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.95), eps=epsilon)


def train(model, tokenizer, molecules, learning_rates):
    """Takes the molecules in order, in as many padded batches as there are learning rates."""
    optimizer = adamw(model)
    size = len(molecules) // len(learning_rates)
    losses, norms = [], []
    for step, rate in enumerate(learning_rates):
        batch = tokenizer(molecules[step * size :][:size], padding=True, return_tensors="pt")
        labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
        loss = model.train()(**batch, labels=labels).loss
        optimizer.zero_grad()
        loss.backward()
        losses.append(loss.item())
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item())
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
    return {"losses": losses, "grad_norms": norms}


def main():
    request = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    tokenizer, model = AutoTokenizer.from_pretrained(request["trained"]), load(request["trained"])
    ids = tokenizer(request["molecules"]).input_ids
    with torch.no_grad():
        logits = torch.cat([model(torch.tensor([row])).logits.flatten() for row in ids])
        greedy = model.generate(torch.tensor([ids[1][:4]]), do_sample=False, max_new_tokens=20)
    answer = {
        "ids": ids,
        "decoded": tokenizer.batch_decode(ids, skip_special_tokens=True),
        "logits": logits.tolist(),
        "greedy": greedy[0, 4:].tolist(),
        **train(
            load(request["initial"]), tokenizer, request["molecules"], request["learning_rates"]
        ),
    }
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
