"""Write random parameters in the layout of `factors_`, and PyKEEN 1.11.1's scores of all cells.

The tests read them. Run it with the peers' Python, which `make bench` sets up.
"""

from pathlib import Path

import numpy as np
import torch
from pykeen.nn import modules

N, M, RANK, UNITS = 4, 2, 12, 3
torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
torch.set_grad_enabled(False)
HEADS, TAILS, RELATIONS = torch.cartesian_prod(*map(torch.arange, (N, N, M))).T
saved = {}


def record(name, interaction, relations, shared=dict, **more):
    """`relations` has a relation's parameters, in PyKEEN's order. `shared` finds the others."""
    for parameter in interaction.parameters():
        parameter.normal_()
    entities = torch.randn(N, RANK)
    own = tuple(table[RELATIONS] for table in relations.values())
    tails = (entities[TAILS], more["entity_biases"][TAILS, 0]) if more else entities[TAILS]
    scores = interaction.eval()(entities[HEADS], own if len(own) > 1 else own[0], tails)
    arrays = {"entities": entities, **relations, **shared(), **more, "scores": scores.view(N, N, M)}
    saved.update({f"{name}/{field}": array.numpy() for field, array in arrays.items()})


def moves():
    return {"relations": torch.randn(M, RANK)}


record("TransE-L1", modules.TransEInteraction(p=1), moves())
record("TransE", modules.TransEInteraction(p=2), moves())
normals = torch.nn.functional.normalize(torch.randn(M, RANK))
record("TransH", modules.TransHInteraction(p=2, power_norm=True), {"normals": normals, **moves()})
record(
    "TransR",
    modules.TransRInteraction(p=2, power_norm=True, max_projection_norm=1e9),
    {**moves(), "projections": torch.randn(M, RANK, RANK)},
)
shapes = {"cores": (RANK, RANK), "head_weights": (RANK,), "tail_weights": (RANK,)}
shapes |= {"biases": (), "weights": ()}
record(
    "NTN", modules.NTNInteraction(), {k: torch.randn(M, UNITS, *x) / 9 for k, x in shapes.items()}
)

mlp = modules.ERMLPInteraction(RANK, UNITS)
record(
    "ERMLP", mlp, moves(),
    lambda: {
        "hidden": mlp.hidden.weight.T, "hidden_biases": mlp.hidden.bias,
        "weights": mlp.hidden_to_score.weight[0], "bias": mlp.hidden_to_score.bias,
    },
)  # fmt: skip
kb = modules.ConvKBInteraction(embedding_dim=RANK, num_filters=UNITS)
record(
    "ConvKB", kb, moves(),
    lambda: {
        "filters": kb.conv.weight.view(UNITS, 3).T, "filter_biases": kb.conv.bias,
        "weights": kb.linear.weight.view(UNITS, RANK).T, "bias": kb.linear.bias,
    },
)  # fmt: skip
conve = modules.ConvEInteraction(
    output_channels=UNITS, embedding_dim=RANK, apply_batch_normalization=False
)
filters, dense = conve.hr2d[1], conve.hr1d[0]
record(
    "ConvE", conve, moves(),
    lambda: {
        "filters": filters.weight.view(UNITS, 9).T, "filter_biases": filters.bias,
        "dense": dense.weight.view(RANK, UNITS, -1).permute(2, 1, 0).reshape(-1, RANK),
        "dense_biases": dense.bias, "inverses": torch.zeros(M, RANK),
    },
    entity_biases=torch.randn(N, 1),
)  # fmt: skip
np.savez(Path(__file__).parents[1] / "tests/saved/pykeen.npz", **saved)
