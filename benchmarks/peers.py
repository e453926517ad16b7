"""Time one peer on one graph, and print the seconds on the last line.

    python peers.py JOB GRAPH.npz RANK

This runs in the peers' own environment, a process for each figure. The imports sit inside
the functions because pygenten must be loaded before NumPy. PEER_DEVICE names PyKEEN's
device, and PEER_SECONDS how long it may train.
"""

import os
import sys
from functools import partial
from itertools import pairwise
from time import perf_counter

from timing import seconds, sweep_seconds

DEVICE = os.environ.get("PEER_DEVICE", "cpu")
EVALUATION_SAMPLE, BATCH_SIZES = (1000, (32, 256)) if DEVICE == "cpu" else (20_000, (256, 1024))
GOAL = 0.942


def open_graph(path):
    """The arrays `train`, `valid` and `test` (rows of head, relation, tail), then n and m."""
    import numpy as np

    graph = np.load(path)
    return graph, int(graph["n"]), int(graph["m"])


def rescal_fit(path, rank):
    """A function of the number of sweeps."""
    import numpy as np
    import scipy.sparse as sp

    np.float = float  # noqa: NPY001  rescal.py predates the removal of this alias
    from rescal import rescal_als

    graph, n, m = open_graph(path)
    h, r, t = graph["train"].T
    slices = [
        sp.csr_matrix((np.ones((r == k).sum()), (h[r == k], t[r == k])), (n, n)) for k in range(m)
    ]

    def fit(sweeps):
        rescal_als(
            slices, rank, init="random", maxIter=sweeps, conv=0, compute_fit=False,
            lambda_A=1, lambda_R=1,
        )  # fmt: skip

    return fit


def rescal_sweep(path, rank):
    return sweep_seconds(rescal_fit(path, rank), 1, 2, repeats=3)


def genten_fit(path, rank):
    import pygenten  # isort: skip
    import numpy as np

    graph, n, m = open_graph(path)
    subscripts = np.ascontiguousarray(graph["train"][:, [0, 2, 1]])
    tensor = pygenten.Sptensor((n, n, m), subscripts, np.ones(len(subscripts)))

    def fit(sweeps):
        pygenten.cp_als(tensor, rank=rank, maxiters=sweeps, tol=0, printitn=0)

    return fit


def genten_sweep(path, rank):
    fit = genten_fit(path, rank)
    fit(1)
    return sweep_seconds(fit, 2, 22, repeats=5)


def pykeen_triples(path):
    import torch
    from pykeen.triples import CoreTriplesFactory

    graph, n, m = open_graph(path)
    splits = {name: torch.from_numpy(graph[name]).long() for name in ("train", "valid", "test")}
    return CoreTriplesFactory.create(splits["train"], num_entities=n, num_relations=m), splits


def pykeen_model(name, factory, rank, penalized=False):
    """With the settings of our models, and with no constraint that they lack."""
    from pykeen import models

    options = {
        "TransE": {"scoring_fct_norm": 2, "entity_constrainer": None},
        "TransH": {"power_norm": True},
        "TransR": {"relation_dim": rank, "entity_constrainer": None, "relation_constrainer": None},
        "ERMLP": {"hidden_dim": 200},
        "NTN": {},
        "ConvE": {"apply_batch_normalization": False},
        "ConvKB": {"num_filters": 50},
    }
    more = {"loss": "marginranking", **options[name]} if name in options else {}
    more |= {"entity_constrainer": None} if name == "DistMult" else {}
    model = getattr(models, name)(
        triples_factory=factory, embedding_dim=rank, random_seed=0, **more
    )
    del model.weight_regularizers[:]
    for vectors in *model.entity_representations, *model.relation_representations:
        vectors.regularizer = vectors.regularizer if penalized else None
    return model.to(DEVICE)


def pykeen_epoch(path, rank, name="SimplE", batch_size=1415, epochs=4):
    """The fastest epoch but the first, with one negative and Adagrad."""
    import torch
    from pykeen.training import SLCWATrainingLoop
    from pykeen.training.callbacks import TrainingCallback

    ends = []

    class Clock(TrainingCallback):
        def post_epoch(self, epoch, epoch_loss, **kwargs):
            ends.append(perf_counter())

    factory, _ = pykeen_triples(path)
    model = pykeen_model(name, factory, rank, penalized=name == "SimplE")
    SLCWATrainingLoop(
        model=model,
        triples_factory=factory,
        optimizer=torch.optim.Adagrad(model.get_grad_params(), lr=0.1),
        negative_sampler_kwargs={"num_negs_per_pos": 1},
    ).train(factory, num_epochs=epochs, batch_size=batch_size, use_tqdm=False, callbacks=Clock())
    return min(end - start for start, end in pairwise(ends))


def pykeen_evaluate(path, rank, name="ComplEx", sample=EVALUATION_SAMPLE, batch_sizes=BATCH_SIZES):
    """Filtered ranking of the test split, scaled up from a sample.

    With ComplEx each candidate is a dot product of length 2·rank, as it is for SimplE of that
    rank. The best of the batch sizes is the one counted.
    """
    from pykeen.evaluation import RankBasedEvaluator

    factory, splits = pykeen_triples(path)
    model = pykeen_model(name, factory, rank)

    def evaluate(count, batch_size):
        return seconds(
            lambda: RankBasedEvaluator().evaluate(
                model, splits["test"][:count], batch_size=batch_size, use_tqdm=False,
                additional_filter_triples=list(splits.values()),
            )
        )  # fmt: skip

    totals = []
    for batch_size in batch_sizes:
        setup = min(evaluate(1, batch_size) for _ in range(2))
        each = (evaluate(sample, batch_size) - setup) / (sample - 1)
        totals.append(setup + each * (len(splits["test"]) - 1))
    return min(totals)


def pykeen_accuracy(path, rank):
    """The seconds of training until the test MRR reaches the goal, or infinity if time runs out.

    It is the better of the SimplE paper's recipe and ComplEx with a softmax over all entities.
    The checks are not timed, and the peer may stop at the first one that passes.
    """
    import torch
    from pykeen.evaluation import RankBasedEvaluator
    from pykeen.models import ComplEx, SimplE
    from pykeen.training import LCWATrainingLoop, SLCWATrainingLoop
    from pykeen.triples import CoreTriplesFactory

    plain, splits = pykeen_triples(path)
    both_ways = CoreTriplesFactory.create(
        splits["train"], plain.num_entities, plain.num_relations, create_inverse_triples=True
    )
    allowed = float(os.environ["PEER_SECONDS"])

    def until_goal(model_class, loop_class, factory, loss, batch_size):
        model = model_class(
            triples_factory=factory, embedding_dim=rank, loss=loss, random_seed=0
        ).to(DEVICE)
        optimizer = torch.optim.Adagrad(model.get_grad_params(), lr=0.1)
        loop = loop_class(model=model, triples_factory=factory, optimizer=optimizer)
        spent, epochs = 0.0, 0
        while spent < allowed:
            start, going_on, epochs = perf_counter(), bool(epochs), int(1.4 * epochs) + 1
            loop.train(
                factory,
                num_epochs=epochs,
                batch_size=batch_size,
                continue_training=going_on,
                use_tqdm=False,
            )
            spent += perf_counter() - start
            result = RankBasedEvaluator().evaluate(
                model, splits["test"][:EVALUATION_SAMPLE], batch_size=BATCH_SIZES[0],
                use_tqdm=False, additional_filter_triples=list(splits.values()),
            )  # fmt: skip
            if result.get_metric("mrr") >= GOAL:
                return spent
        return float("inf")

    return min(
        until_goal(SimplE, SLCWATrainingLoop, plain, "softplus", 1415),
        until_goal(ComplEx, LCWATrainingLoop, both_ways, "crossentropy", 512),
    )


JOBS = {
    "pykeen-accuracy": pykeen_accuracy,
    "rescal": rescal_sweep,
    "genten": genten_sweep,
    "pykeen-epoch": pykeen_epoch,
    "pykeen-evaluate": pykeen_evaluate,
    **{
        f"pykeen-epoch-{name}": partial(pykeen_epoch, name=name, batch_size=1024, epochs=epochs)
        for name, epochs in {"TransE": 4, "TransH": 4, "ConvE": 2, "ConvKB": 2}.items()
    },
    **{
        f"pykeen-evaluate-{name}": partial(pykeen_evaluate, name=name, sample=n, batch_sizes=sizes)
        for name, n, sizes in [
            ("TransE", 500, (1, 4, 32)),
            ("TransH", 200, (1, 4, 32)),
            ("ConvKB", 10, (1,)),
        ]
    },
}

if __name__ == "__main__":
    print(JOBS[sys.argv[1]](sys.argv[2], int(sys.argv[3])))
