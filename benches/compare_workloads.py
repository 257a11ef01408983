"""What `compare.py` trains, and the commands with which each side trains it."""

from dataclasses import dataclass
from pathlib import Path

from harness import as_flags, script

NEW_MODEL = {"layers": 4, "width": 256, "heads": 4, "tokens-per-step": 4096}
# PyTorch's settings, by name.
SETTINGS = {
    "f32": ["--precision=f32", "--no-compile"],
    "bf16": ["--precision=bf16", "--no-compile"],
    "bf16-compile": ["--precision=bf16", "--compile"],
    "f32-compile": ["--precision=f32", "--compile"],
}


@dataclass(frozen=True)
class Workload:
    example: str
    baseline: str
    # The flag of `compare.py` that names its data.
    data_flag: str
    # Flags that both sides are given.
    sizes: dict[str, int | str]
    # Steps that are not timed, and timed ones in a trial and in a round.
    warmup: int
    trial_steps: int
    steps: int

    def ours(self, binary: str, data: list[str]) -> list[str]:
        fixed = {"optimizer": "adamw", "eval-every": 0, "save-every": 0, "samples": 0}
        return [binary, "--data", *data, *as_flags(self.sizes | fixed)]

    def pytorch(self, data: list[str], our_model: Path) -> list[str]:
        """Where the example trains a tokenizer, the baseline uses the one in `our_model`."""
        sizes = dict(self.sizes)
        if sizes.pop("vocab-size", None):
            sizes["tokenizer"] = str(our_model)
        return [*script(self.baseline), "--data", *data, *as_flags(sizes)]


WORKLOADS = [
    Workload(
        example="smiles_gpt",
        baseline="pytorch_gpt2.py",
        data_flag="molecules",
        sizes={**NEW_MODEL},
        warmup=2,
        trial_steps=2,
        steps=10,
    ),
    Workload(
        example="code_dllm",
        baseline="pytorch_code_dllm.py",
        data_flag="code",
        sizes={**NEW_MODEL, "max-length": 1024, "vocab-size": 8192},
        warmup=2,
        trial_steps=2,
        steps=6,
    ),
    Workload(
        example="chat_sft",
        baseline="pytorch_chat_sft.py",
        data_flag="chats",
        sizes={
            "init": "HuggingFaceTB/SmolLM2-135M-Instruct",
            "tokens-per-step": 2048,
            "max-length": 1024,
        },
        warmup=1,
        trial_steps=1,
        steps=2,
    ),
]
