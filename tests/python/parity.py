"""Runs the jobs of tests/library/parity.rs in Transformers, and prints an answer for each."""

import json
import sys
from pathlib import Path

import torch
from oracle import adamw, load
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    GPT2Config,
    LlamaConfig,
    Qwen2Config,
)

SHARED = {"vocab_size": 12, "bos_token_id": None, "eos_token_id": None}
ROTARY = SHARED | {
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 40,
}
NO_DROPOUT = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
TINY = {
    "gpt2": lambda: GPT2Config(
        **SHARED, **NO_DROPOUT, n_embd=24, n_layer=2, n_head=2, n_inner=40, layer_norm_epsilon=1e-3
    ),
    "llama": lambda: LlamaConfig(
        **ROTARY,
        num_key_value_heads=1,
        head_dim=10,
        rope_parameters=LLAMA3,
        attention_bias=True,
        mlp_bias=True,
    ),
    "qwen2": lambda: Qwen2Config(**ROTARY, num_key_value_heads=2, tie_word_embeddings=True),
}


def make(job):
    """Saves a random model in shards. No weight keeps a value that would hide a mistake."""
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(TINY[job["name"]]()).eval()
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(job["folder"], max_shard_size="10KB")
    if job["name"] == "llama":
        path = Path(job["folder"]) / "config.json"
        outer = {"original_max_position_embeddings": 30}
        path.write_text(json.dumps(json.loads(path.read_text()) | outer))
        model = load(job["folder"])
    ids = model.generate(torch.tensor([job["prompt"]]), do_sample=False, max_new_tokens=20)
    return {"greedy": ids[0, len(job["prompt"]) :].tolist()}


@torch.no_grad()
def logits(job):
    model = load(job["folder"])
    theirs = torch.cat([model(torch.tensor([row])).logits.flatten() for row in job["rows"]])
    ours = torch.frombuffer(bytearray(Path(job["ours"]).read_bytes()), dtype=torch.float32)
    answer = {"gap": (ours - theirs).abs().max().item()}
    if text := job.get("prompt") or job.get("spelled"):
        tokenizer = AutoTokenizer.from_pretrained(job["folder"])
        assert tokenizer([text]).input_ids == job["rows"]
    if "prompt" in job:
        ids = model.generate(torch.tensor(job["rows"]), do_sample=False, max_new_tokens=24)
        answer["text"] = tokenizer.decode(ids[0, len(job["rows"][0]) :])
    return answer


def mean_loss(model, rows, kind="causal", mask_id=None):
    """The loss of a step, one row at a time."""
    shift = int(kind == "causal" or model.config.shifted_logits)
    total, count = 0, 0
    for row in rows:
        ids, trained = torch.tensor(row["ids"]), torch.tensor(row["trained"])
        targets = trained if kind == "causal" else trained & torch.tensor(row["masks"])
        inputs = ids if kind == "causal" else ids.masked_fill(targets, mask_id)
        outputs = model(inputs[None]).logits[0, : len(ids) - shift]
        each = torch.nn.functional.cross_entropy(outputs, ids[shift:], reduction="none")
        each = each[targets[shift:]]
        p, t = (-each).exp().detach(), row.get("level", 1)
        weights = {
            "causal": 1,
            "elbo": 1 / t,
            "open_dllm": 1 + p / t,
            "open_dllm_first": (1 + p) / t,
        }
        total += (each * weights[kind]).sum()
        count += (trained if kind == "elbo" else targets)[shift:].sum()
    return total / count


@torch.no_grad()
def loss(job):
    return {"loss": mean_loss(load(job["folder"]), job["rows"]).item()}


def distance(ours, theirs):
    """The worst relative error of any tensor."""
    return max(((a - b).norm() / b.norm()).item() for a, b in zip(ours, theirs, strict=True))


def train(job):
    model, losses = load(job["folder"]), []
    start = [parameter.detach().clone() for parameter in model.parameters()]
    optimizer, size = adamw(model, epsilon=1e-6), len(job["rows"]) // len(job["rates"])

    def change(model):
        return [a - b.detach() for a, b in zip(start, model.parameters(), strict=True)]

    for step, rate in enumerate(job["rates"]):
        value = mean_loss(model, job["rows"][step * size :][:size], job["loss"], job["mask_id"])
        optimizer.zero_grad()
        value.backward()
        losses.append(value.item())
        if step == 0:
            gradients = distance(change(load(job["stepped"])), [p.grad for p in model.parameters()])
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
    return {
        "gradients": gradients,
        "losses": distance(torch.tensor(job["losses"]), torch.tensor(losses)),
        "weights": distance(change(load(job["trained"])), change(model)),
    }


if __name__ == "__main__":
    jobs = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    kinds = {"make": make, "logits": logits, "loss": loss, "train": train}
    json.dump([kinds[job["job"]](job) for job in jobs], sys.stdout)
