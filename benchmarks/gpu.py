"""The GPU's tests, then its benchmarks beside PyKEEN and tensorly on the same card.

make gpu
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import run
import scale
import tensorly
import torch
from fits import data, test_mrr
from report import at_least, ms, row, table, verdict
from tensorly.decomposition import parafac
from timing import median_seconds, sweep_seconds

import tensorkg as tk
from tensorkg.engines.pytorch.device import chosen

# With the peer's two recipes, whose last stretch may overrun, this keeps all under ten minutes.
MOST_PEER_SECONDS = 80


def tests(device):
    suites = [Path(__file__).parents[1] / "tests" / f"test_{x}.py" for x in ("engines", "neural")]
    which = device.partition(":")[0]
    return subprocess.run([sys.executable, "-m", "pytest", "-q", *suites, "-k", which]).returncode


def sweeps(device):
    table("A sweep at rank 100", "Model", "Graph", "CPU engine, ms", f"{device}, ms", "Faster")
    for name in ("RESCAL, ALS", "CP, ALS", "SimplE, WeightedALS", "ComplEx, SGD"):
        graphs = {"fb15k-237": data("fb15k-237").train}
        if "SGD" not in name:
            graphs["4 million triples"] = scale.like_yago(0.1)
        for title, graph in graphs.items():
            fits = (scale.model(name, 3, 100, device=x).fit(graph) for x in ("cpu", device))
            host, ours = map(scale.usual_sweep, fits)
            row(name, title, ms(host), ms(ours), f"{host / ours:.1f}×")


def beside_parafac(device, name):
    """tensorly has no sparse tensors under torch, so the graph must be small."""
    graph, place = data(name).train, chosen(device)
    dense = torch.zeros(graph.shape, device=place)
    dense[tuple(torch.tensor(graph.coords, device=place).long())] = 1

    def fit(count):
        return scale.model("CP, plain ALS", count, 16, device=device).fit(graph)

    def peer(count):
        tensorly.set_backend("pytorch")
        found = parafac(dense, 16, count, init="random", tol=0, random_state=0, l2_reg=0.01)
        tensorly.set_backend("numpy")
        return found.factors[0].cpu()  # which waits for the device

    fit(1), peer(1)
    ours, theirs = (sweep_seconds(job, 2, 12, repeats=3) for job in (fit, peer))
    table("A CP sweep at rank 16", "Graph", "parafac, ms", "tensorkg, ms", "Faster")
    row(name, ms(theirs), ms(ours), f"{theirs / ours:.1f}×")


def evaluating(device):
    name = "fb15k-237"
    model = scale.model("SimplE, WeightedALS", 2, 100, device=device).fit(data(name).train)
    test_mrr(model, name)
    ours = median_seconds(lambda: test_mrr(model, name), 5)
    theirs = run.peer("pykeen-evaluate", name, 100)
    table("Ranking the test split of FB15k-237", "PyKEEN, s", "tensorkg, s", "Faster (target)")
    row(f"{theirs:.2f}", f"{ours:.3f}", at_least(theirs / ours, 20))


def to_accuracy(device, name):
    settings, goal, _ = run.ACCURACY["wn18"]
    solver = tk.WeightedALS(background=0, tol=0, **settings)
    model = tk.SimplE(200, solver, device=device, random_state=0, verbose=False)
    model.fit(data(name).train)
    ours, mrr = median_seconds(lambda: model.fit(data(name).train), 3), test_mrr(model, name)
    os.environ["PEER_SECONDS"] = str(allowed := min(110 * ours, MOST_PEER_SECONDS))
    theirs = run.peer("pykeen-accuracy", name, 200)
    # A peer that ran out of time gives only a bound.
    bound, theirs = ("over ", allowed) if theirs == float("inf") else ("", theirs)
    table(f"{name} to MRR {goal}", "MRR (target)", "tensorkg, s", "PyKEEN, s", "Faster (target)")
    quality = verdict(f"{mrr:.4f}", goal, mrr >= goal)
    row(quality, f"{ours:.2f}", f"{bound}{theirs:.0f}", bound + at_least(theirs / ours, 100))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable, help="a Python that has PyKEEN")
    parser.add_argument("--device", default="cuda", help="or torch, to rehearse on the CPU")
    arguments = parser.parse_args()
    try:
        place = chosen(arguments.device)
    except ValueError as error:
        sys.exit(f"Error: {error}")
    run.peer_python, os.environ["PEER_DEVICE"] = arguments.peers, str(place)
    on_gpu = place.type == "cuda"
    card = torch.cuda.get_device_name(place) if on_gpu else "no GPU: a rehearsal"
    print(f"# tensorkg {tk.__version__}, torch {torch.__version__}, {card}", flush=True)
    failed = tests(arguments.device)
    with run.scratch:
        sweeps(arguments.device)
        beside_parafac(arguments.device, "codex-s" if on_gpu else "umls")
        evaluating(arguments.device)
        to_accuracy(arguments.device, "wn18" if on_gpu else "umls")
    sys.exit(failed)
