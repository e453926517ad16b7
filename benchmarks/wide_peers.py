"""The peers' side of the wide table. It runs in the peers' own environment.

    python wide_peers.py [pykeen]

Each line of input is JSON: a job's name, a folder of `shapes.Sample` to warm up on, the one to
time, a rank, and the seconds after which a first run is given up. The answer is its usual seconds,
"slower", "unfit" (too large to make dense) or "fails". A job runs in a forked child, so that it can
be stopped, and so that PyKEEN is imported only once.
"""

import json
import os
import signal
import sys
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

from peers import genten_fit, open_graph, pykeen_model, pykeen_triples, rescal_fit
from timing import usual_seconds

BATCH = 1024
NEURAL = {
    "TransE": {}, "TransH": {}, "TransR": {}, "ConvE": {"filters": 32, "dropout": 0.3},
    "ConvKB": {"filters": 50}, "ERMLP": {"hidden": 200}, "NTN": {},
}  # fmt: skip
_MOST_DENSE_CELLS, _TOO_LARGE = 2e8, 3


def sweeps_at(rank):
    return 20 if rank < 100 else 5


def labelled(path):
    from pykeen.triples import TriplesFactory

    graph = open_graph(path)[0]
    labels = ({x: i for i, x in enumerate(graph[k].tolist())} for k in ("entities", "relations"))
    return TriplesFactory(pykeen_triples(path)[1]["train"], *labels)


def text_rows(path):
    import pandas as pd

    return pd.read_csv(path.with_name("plain.tsv"), sep="\t", header=None).to_numpy(str)


def read(path, rank):
    from pykeen.triples import TriplesFactory

    return partial(TriplesFactory.from_path, path.with_name("plain.tsv"))


def from_triples(path, rank):
    from pykeen.triples import TriplesFactory

    return partial(TriplesFactory.from_labeled_triples, text_rows(path))


def to_frame(path, rank):
    factory = labelled(path)
    return partial(factory.tensor_to_df, factory.mapped_triples)


def split(path, rank):
    return partial(labelled(path).split, [0.9, 0.05, 0.05], random_state=0)


def rules(path, rank):
    from pykeen.triples.leakage import Sealant

    return partial(Sealant, labelled(path), 0.8)


def rescal(path, rank):
    return partial(rescal_fit(path, rank), sweeps_at(rank))


def genten(path, rank):
    os.environ["OMP_PROC_BIND"] = "spread"
    return partial(genten_fit(path, rank), sweeps_at(rank))


def dense_fit(name, path, rank):
    import numpy as np
    from tensorly import decomposition

    graph, n, m = open_graph(path)
    if n * n * m > _MOST_DENSE_CELLS:
        sys.exit(_TOO_LARGE)
    tensor = np.zeros((n, n, m))
    tensor[tuple(graph["train"].T[[0, 2, 1]])] = 1
    return partial(getattr(decomposition, name), tensor, rank, sweeps_at(rank), "random", tol=0)


def epoch(name, path, rank):
    """From its first batch to its end, without what `train` does once."""
    import torch
    from pykeen.training import SLCWATrainingLoop
    from pykeen.training.callbacks import TrainingCallback

    factory, _ = pykeen_triples(path)
    model = pykeen_model(name, factory, rank)

    def fit():
        marks, (patience, _) = [], signal.setitimer(signal.ITIMER_REAL, 0)

        class Clock(TrainingCallback):
            def pre_batch(self, **_):
                if not marks:
                    signal.setitimer(signal.ITIMER_REAL, patience)
                    marks.append(perf_counter())

            def post_epoch(self, epoch, epoch_loss, **_):
                signal.setitimer(signal.ITIMER_REAL, 0)
                marks.append(perf_counter())

        optimizer = torch.optim.Adagrad(model.get_grad_params(), lr=0.1)
        loop = SLCWATrainingLoop(model=model, triples_factory=factory, optimizer=optimizer)
        loop.train(factory, num_epochs=1, batch_size=BATCH, use_tqdm=False, callbacks=Clock())
        return marks[1] - marks[0]

    return fit


def score(path, rank):
    import torch

    factory, splits = pykeen_triples(path)
    predict = torch.inference_mode()(pykeen_model("ComplEx", factory, rank).predict_hrt)
    return lambda: torch.cat([predict(batch) for batch in splits["train"].split(4 * BATCH)])


def labels(path, rank):
    from pykeen.predict import predict_triples

    model = pykeen_model("ComplEx", factory := labelled(path), rank)
    rows = {"triples": text_rows(path), "triples_factory": factory, "batch_size": 4 * BATCH}
    return partial(predict_triples, model, **rows)


def complete(path, rank):
    from pykeen.predict import predict_target

    model = pykeen_model("ComplEx", factory := labelled(path), rank)
    head, relation, _ = open_graph(path)[0]["test"][0].tolist()
    query = partial(predict_target, model, head=head, relation=relation, triples_factory=factory)
    return lambda: query().filter_triples(factory).df.head(10)


def top_k(path, rank):
    """With no labels and no filtering, which PyKEEN has only for one query."""
    import torch

    factory, splits = pykeen_triples(path)
    predict = torch.inference_mode()(pykeen_model("ComplEx", factory, rank).predict_t)
    return lambda: [predict(batch).topk(10) for batch in splits["test"][:, :2].split(32)]


def evaluate(name, path, rank):
    from pykeen.evaluation import RankBasedEvaluator

    factory, splits = pykeen_triples(path)
    options = {"batch_size": 32, "use_tqdm": False, "additional_filter_triples": splits["train"]}
    model = pykeen_model(name, factory, rank)
    return lambda: RankBasedEvaluator().evaluate(model, splits["test"], **options)


def predict_all(path, rank):
    """Of one relation."""
    from pykeen import predict
    from pykeen.triples import CoreTriplesFactory

    factory, splits = pykeen_triples(path)
    own = splits["train"][splits["train"][:, 1] == 0]
    model = pykeen_model("ComplEx", CoreTriplesFactory(own, factory.num_entities, 1), rank)
    return partial(predict.predict_all, model, k=100, batch_size=32)


def save(path, rank):
    """The model with its labels and facts, each by the fastest way that PyKEEN offers."""
    import torch

    model = pykeen_model("ComplEx", factory := labelled(path), rank)
    folder = path.with_name("pykeen")
    return lambda: (factory.to_path_binary(folder), torch.save(model, folder / "model.pkl"))


def load(path, rank):
    import torch
    from pykeen.triples import TriplesFactory

    save(path, rank)()
    folder = path.with_name("pykeen")
    model = partial(torch.load, folder / "model.pkl", weights_only=False)
    return lambda: (TriplesFactory.from_path_binary(folder), model())


OTHERS = {
    "rescal": rescal,
    "genten": genten,
    "parafac": partial(dense_fit, "parafac"),
    "hals": partial(dense_fit, "non_negative_parafac_hals"),
}


def answer(name, tiny, folder, rank, patience):
    kind, *model = name.split()
    prepare = partial(OTHERS.get(kind) or globals()[kind], *model)
    prepare(Path(tiny, "graph.npz"), min(rank, 37))()
    job = prepare(Path(folder, "graph.npz"), rank)

    def run():
        found = job()
        signal.setitimer(signal.ITIMER_REAL, 0)
        return found

    signal.setitimer(signal.ITIMER_REAL, patience)
    print("answer", usual_seconds(run), flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:  # what a first run would import
        import pykeen.pipeline
        import pykeen.predict  # noqa: F401
        import torch._dynamo  # noqa: F401
    for line in sys.stdin:
        child = get_context("fork").Process(target=answer, args=json.loads(line))
        child.start()
        child.join()
        if child.exitcode:
            reasons = {-signal.SIGALRM: "slower", _TOO_LARGE: "unfit"}
            print("answer", reasons.get(child.exitcode, "fails"), flush=True)
