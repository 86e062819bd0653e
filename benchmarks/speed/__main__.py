"""Times the criteria, the fit, the walk, `ask` and each member of an estimate, with their peers.

On the CPU a time is that of one thread. The tables are printed, and saved under
benchmarks/runs/speed/.
"""

import argparse

import torch
from threadpoolctl import threadpool_limits

from benchmarks.harness import RUNS, machine, table
from benchmarks.speed import criteria, large, peers, scaling, studies, targets
from botorch_feasible.numerics.devices import as_device

TABLES = {
    "targets": targets.targets,
    "throughput": targets.throughput,
    "products": criteria.products,
    "criteria": criteria.criteria,
    "steps": studies.steps,
    "estimates": studies.estimates,
    "launches": studies.launches,
    "scaling": scaling.scaling,
    "large": large.large,
    "ratios": large.ratios,
    "peers": peers.gpmp,
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES, help="these tables")
    options = parser.parse_args(argv)
    try:
        device = as_device(options.device)
    except ValueError as error:
        parser.error(str(error))
    torch.set_num_threads(1)
    threadpool_limits(1)
    hardware = machine()
    if device.type == "cuda":
        hardware += f" {torch.cuda.get_device_name(device)}, CUDA {torch.version.cuda}."
    folder = RUNS / "speed" / device.type
    folder.mkdir(parents=True, exist_ok=True)
    print(hardware, end="\n\n")
    for name in (name for name in TABLES if name in options.only):
        title, _, note = TABLES[name].__doc__.partition("\n\n")
        header, *rows = TABLES[name](device)
        text = f"### {title.rstrip('.')}\n\n{' '.join(note.split())}\n\n{table(header, rows)}\n"
        (folder / f"{name}.md").write_text(f"{text}\n{hardware}\n")
        print(text, flush=True)


if __name__ == "__main__":
    main()
