"""Trains the examples' models with emberloom and with PyTorch, in turns, and compares them.

Each example whose data is named is run. A short trial finds PyTorch's fastest setting, which the
rounds then use. Run it on a quiet machine, with a Python that has torch and transformers.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from compare_workloads import SETTINGS, WORKLOADS, Workload
from harness import BINARIES_HELP, Training, example_binary, measure, ratios, run, spread

AVX2 = {
    "EMBERLOOM_CPU": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "TORCHINDUCTOR_CPP_MARCH": "x86-64-v3",
    # Kernels that were compiled for wider vectors must not be found.
    "TORCHINDUCTOR_CACHE_DIR": f"{tempfile.gettempdir()}/torchinductor_avx2_{os.getuid()}",
}
SIZES = {name: type(size) for it in WORKLOADS for name, size in it.sizes.items()}
STEP_COUNTS = {
    "warmup": "steps that are not timed",
    "trial_steps": "timed steps in a trial",
    "steps": "timed steps in a round",
}


def timed(stage: str, side: str, command: list[str], warmup: int, steps: int) -> Training:
    with tempfile.TemporaryDirectory() as folder:
        result = measure([*command, f"--steps={warmup + steps}"], Path(folder) / "run", warmup)
    figures = f"{result.tokens_per_second:9,.1f} tokens/s {result.peak_mib:7,.0f} MiB"
    print(f"  {stage:9}{side:21}{figures}", flush=True)
    return result


def fastest_setting(workload: Workload, pytorch: list[str], settings: list[str]) -> str:
    """The trial also fills the compiler's cache, so that compiling adds to no round's memory."""
    if len(settings) == 1 and "--compile" not in SETTINGS[settings[0]]:
        return settings[0]

    def speed(setting: str) -> float:
        command, steps = [*pytorch, *SETTINGS[setting]], (workload.warmup, workload.trial_steps)
        return timed("trial", f"PyTorch {setting}", command, *steps).tokens_per_second

    return max(settings, key=speed)


def summarize(rounds: dict[str, list[Training]]) -> None:
    """Takes our rounds, then PyTorch's, whose operations per token are applied to both."""
    ours, theirs = rounds.values()
    speeds = [[it.tokens_per_second for it in side] for side in (ours, theirs)]
    peaks = [[it.peak_mib for it in side] for side in (ours, theirs)]
    for side, speed, peak in zip(rounds, speeds, peaks, strict=True):
        gflops = (it * theirs[0].flops_per_token / 1e9 for it in speed)
        figures = spread(speed, ",.0f", " tokens/s"), spread(gflops, ",.1f", " GFLOP/s")
        print(f"  {'median':9}{side:21}{', '.join(figures)}, {spread(peak, ',.0f', ' MiB')}")
    print(f"  emberloom has {ratios(*speeds)} the speed, in {ratios(*peaks)} the memory")


def compare(workload: Workload, data: list[str], flags: argparse.Namespace) -> None:
    print(workload.example, flush=True)
    binary, device = example_binary(workload.example, flags.binaries, flags.device), flags.device
    ours = [*workload.ours(binary, data), f"--device={device}", *flags.ours]
    with tempfile.TemporaryDirectory() as folder:
        # This leaves a tokenizer for the baseline, and the data's tokens in the cache.
        run([*ours, "--steps=1", f"--out={folder}/run"])
        pytorch = [*workload.pytorch(data, Path(folder, "run", "model")), f"--device={device}"]
        setting = fastest_setting(workload, pytorch, flags.settings)
        commands = {"emberloom": ours, f"PyTorch {setting}": [*pytorch, *SETTINGS[setting]]}
        rounds: dict[str, list[Training]] = {side: [] for side in commands}
        for number in range(1, flags.rounds + 1):
            for side, command in commands.items():
                result = timed(f"round {number}", side, command, workload.warmup, workload.steps)
                rounds[side].append(result)
    if flags.rounds > 0:
        summarize(rounds)


def adjusted(workload: Workload, flags: argparse.Namespace) -> Workload:
    given = {name: value for name, value in vars(flags).items() if value is not None}
    sizes = {name: given.get(name, size) for name, size in workload.sizes.items()}
    counts = {name: given[name] for name in STEP_COUNTS if name in given}
    return replace(workload, sizes=sizes, **counts)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--molecules", nargs=1, metavar="FILE", help="MOSES' train.csv.gz")
    parser.add_argument("--code", nargs="+", metavar="FILE", help="source files")
    parser.add_argument("--chats", nargs="+", metavar="FILE", help="JSON lines with `messages`")
    parser.add_argument("--binaries", type=Path, help=BINARIES_HELP)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument(
        "--settings", nargs="+", choices=list(SETTINGS), default=["f32", "bf16", "bf16-compile"]
    )
    parser.add_argument("--rounds", type=int, default=3, help="0 stops after the trial")
    for name, meaning in STEP_COUNTS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, help=meaning)
    for name, kind in SIZES.items():
        parser.add_argument(f"--{name}", dest=name, type=kind, help="for the examples that take it")
    parser.add_argument("ours", nargs="*", metavar="-- FLAG", help="for emberloom alone")
    flags = parser.parse_args()

    given = {name: value for name, value in vars(flags).items() if value is not None}
    flags.workloads = [adjusted(it, flags) for it in WORKLOADS if it.data_flag in given]
    if not flags.workloads:
        parser.error("name some data, with --molecules, --code or --chats")
    for name in SIZES.keys() & given.keys():
        if not any(name in it.sizes for it in flags.workloads):
            parser.error(f"--{name} applies to none of these examples")
    if any(given.get(name, 1) < 1 for name in STEP_COUNTS):
        parser.error("--warmup, --trial-steps and --steps must be above 0")
    return flags


def main() -> None:
    flags = parse()
    if flags.avx2:
        os.environ.update(AVX2)
    for workload in flags.workloads:
        compare(workload, getattr(flags, workload.data_flag), flags)


if __name__ == "__main__":
    main()
