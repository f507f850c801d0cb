"""What one training step asks of `cuda`, counted through the real CuPy wheel on the CPU. No GPU is timed."""

import importlib

import tinygrad_edu as tg
from benchmarks.measuring import print_table
from benchmarks.models import MODELS


def main(models: list[str]) -> None:
    counts = importlib.import_module("tests.cupy_on_cpu.harness").counts
    rows = []
    for model in models:
        case = MODELS[model](tg, "cuda", batch=2)  # the harness is slow, and a larger batch launches no more
        case.step()  # the first also makes Adam's state
        counts.clear()
        with tg.count_work() as work:
            case.step()
        found = (
            counts["launches"],
            len(work.kernels),
            counts["matmuls"],
            counts["to_host"],
            counts["to_device"],
        )
        rows.append([model, *map(str, found)])
    print_table(
        "A training step on cuda, through CuPy on the CPU",
        ["model", "kernel launches", "of ours", "cuBLAS calls", "copies to the host", "to the device"],
        rows,
    )
