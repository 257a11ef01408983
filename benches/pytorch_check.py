"""The PyTorch baseline of `gpu_check`: the same two models on mock tokens, and the same figures.

It needs no data and no network. Its batches are padded, and on the device before the clock starts.
"""

import argparse
import json
import statistics
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
import transformers
from pytorch_trainer import Batch, Trainer, add_device_flags, parse
from pytorch_training import seed
from pytorch_workload import Workload, peak_tflops, workloads
from torch.autograd import DeviceType

KERNELS_SHOWN = 15


def profile(trainer: Trainer[Batch], batch: Batch) -> list[dict[str, Any]]:
    """The kernels of one step, or on the CPU its operations, with the slowest first."""
    with torch.profiler.profile() as profiler:
        trainer.run([batch])
    events = [it for it in profiler.key_averages() if not it.is_user_annotation]
    if trainer.flags.device == "cuda":
        on_gpu = [it for it in events if it.device_type == DeviceType.CUDA]
        times = [(it.self_device_time_total, it.key, it.count) for it in on_gpu]
    else:
        times = [(it.self_cpu_time_total, it.key, it.count) for it in events]
    return [
        {"name": name, "launches": launches, "seconds": microseconds / 1e6}
        for microseconds, name, launches in sorted(times, reverse=True)
    ]


def measure(workload: Workload, flags: argparse.Namespace) -> dict[str, Any]:
    seed()
    torch.compiler.reset()
    is_cuda = flags.device == "cuda"
    if is_cuda:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    warm = workload.warmup_steps
    model, loss_of = workload.model(flags.device)
    steps = workload.mock_steps(model, warm + workload.steps + 1, flags.device)
    batches, measured = [step.batch for step in steps], steps[warm:-1]
    trainer = Trainer(model, loss_of, flags, lr=3e-4)

    began = time.perf_counter()
    trainer.compile_for(batches)
    trainer.run(batches[:warm])
    warmup_seconds = time.perf_counter() - began
    losses, seconds = trainer.run(batches[warm:-1])
    tflops = sum(step.flops for step in measured) / sum(seconds) / 1e12
    return {
        "workload": asdict(workload),
        "tokens_per_second": sum(step.tokens for step in measured) / sum(seconds),
        "tflops": tflops,
        **({"share_of_peak": tflops / flags.peak_tflops} if flags.peak_tflops else {}),
        "warmup_seconds": warmup_seconds,
        "step_seconds": seconds,
        "losses": losses,
        "profile": {
            "kernels": profile(trainer, batches[-1]),
            **({"reserved_bytes": torch.cuda.max_memory_reserved()} if is_cuda else {}),
        },
    }


def show(speed: dict[str, Any]) -> None:
    line = f"{speed['workload']['name']}: {speed['tokens_per_second']:.0f} tokens/s"
    line += f", {speed['tflops']:.1f} TFLOP/s"
    if "share_of_peak" in speed:
        line += f" ({speed['share_of_peak']:.1%} of the peak)"
    if "reserved_bytes" in speed["profile"]:
        line += f", {speed['profile']['reserved_bytes'] >> 20} MiB reserved"
    steps, kernels = speed["step_seconds"], speed["profile"]["kernels"]
    launches, total = (sum(kernel[key] for kernel in kernels) for key in ["launches", "seconds"])
    print(line)
    print(
        f"  after {speed['warmup_seconds']:.1f} s of warm-up, the median step took"
        f" {1e3 * statistics.median_high(steps):.1f} ms and the longest {1e3 * max(steps):.1f} ms"
    )
    print(f"  one more step had {launches} launches, which took {1e3 * total:.1f} ms:")
    for it in kernels[:KERNELS_SHOWN]:
        figures = f"{1e3 * it['seconds']:10.3f} ms {it['seconds'] / total:6.1%} {it['launches']:5}"
        print(f"  {figures} x {it['name']:.80}")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_device_flags(parser)
    parser.add_argument("--size", choices=["full", "tiny"], default="full")
    parser.add_argument("--tokens-per-step", type=int)
    parser.add_argument("--steps", type=int, help="over which the speed is measured")
    parser.add_argument("--peak-tflops", type=float)
    parser.add_argument("--json", type=Path, help="write all results to this file as well")
    flags = parse(parser)
    numbers = [flags.steps, flags.tokens_per_step, flags.peak_tflops]
    if any(number is not None and not number > 0 for number in numbers):
        parser.error("--steps, --tokens-per-step and --peak-tflops must be above 0")

    name = torch.cuda.get_device_name() if flags.device == "cuda" else None
    flags.peak_tflops = flags.peak_tflops or peak_tflops(name, flags.precision)
    report: dict[str, Any] = {
        "device": f"gpu ({name})" if name else "cpu",
        "precision": flags.precision,
        "attention": flags.attention,
        "compile": flags.compile,
        "torch": torch.__version__,
        "transformers": transformers.__version__,
        **({"peak_tflops": flags.peak_tflops} if flags.peak_tflops else {}),
        "training": [],
    }
    for workload in workloads(flags.size):
        steps = flags.steps or workload.steps
        tokens = flags.tokens_per_step or workload.tokens_per_step
        speed = measure(replace(workload, steps=steps, tokens_per_step=tokens), flags)
        show(speed)
        report["training"].append(speed)
        if flags.json:
            flags.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
