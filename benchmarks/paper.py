"""Table 1 and section 6.2 of the SimplE paper (Kazemi and Poole, 2018), beside its own figures.

make paper [TABLES="wn18 fb15k rules"]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from fits import data
from report import row, table, verdict

import tensorkg as tk

MODELS = {
    "CP": tk.CP,
    "DistMult": tk.DistMult,
    "ComplEx": tk.ComplEx,
    "SimplE-ignr": partial(tk.SimplE, ignr=True),
    "SimplE": tk.SimplE,
}
# The rate and the negatives are the paper's. The penalty here is on each batch's rows alone, so
# its weight was chosen anew, on the validation splits, as was the number of epochs.
RECIPES = {
    "wn18": {"negatives": 1, "learning_rate": 0.1, "reg": 1.5e-4, "max_iter": 400},
    "fb15k": {"negatives": 10, "learning_rate": 0.05, "reg": 5e-6, "max_iter": 250},
}
TARGETS = {"wn18": 0.94, "fb15k": 0.72}
# Filtered MRR, raw MRR, and Hits at 1, 3 and 10.
PUBLISHED = {
    "wn18": {
        "CP": (0.075, 0.058, 0.049, 0.080, 0.125),
        "DistMult": (0.822, 0.532, 0.728, 0.914, 0.936),
        "ComplEx": (0.941, 0.587, 0.936, 0.945, 0.947),
        "SimplE-ignr": (0.939, 0.576, 0.938, 0.940, 0.941),
        "SimplE": (0.942, 0.588, 0.939, 0.944, 0.947),
    },
    "fb15k": {
        "CP": (0.326, 0.152, 0.219, 0.376, 0.532),
        "DistMult": (0.654, 0.242, 0.546, 0.733, 0.824),
        "ComplEx": (0.692, 0.242, 0.599, 0.759, 0.840),
        "SimplE-ignr": (0.700, 0.237, 0.625, 0.754, 0.821),
        "SimplE": (0.727, 0.239, 0.660, 0.773, 0.838),
    },
}
RULES = [
    tk.Inverse("_hyponym", "_hypernym"),
    tk.Inverse("_member_meronym", "_member_holonym"),
    tk.Inverse("_instance_hyponym", "_instance_hypernym"),
    tk.Inverse("_has_part", "_part_of"),
    tk.Inverse("_member_of_domain_topic", "_synset_domain_topic_of"),
    tk.Inverse("_member_of_domain_usage", "_synset_domain_usage_of"),
    tk.Inverse("_member_of_domain_region", "_synset_domain_region_of"),
    tk.Symmetric("_similar_to"),
]
HITS = (1, 3, 10)


def recipe(name, graph):
    """The logistic loss with Adagrad, in 100 batches."""
    return tk.SGD("logistic", batch_size=-(-len(graph) // 100), **RECIPES[name])


def tested(model, name, graph, solver):
    fitted = model(200, solver, random_state=0, verbose=False).fit(graph)
    return tk.evaluate(fitted, data(name).test, known=[data(name).train, data(name).valid])


def beside(ours, theirs):
    return [f"{a:.3f} ({b:.3f})" for a, b in zip(ours, theirs)]


def table_1(name):
    columns = "Model", "MRR", "Raw MRR", *(f"Hits@{k}" for k in HITS)
    table(f"Table 1, {name}: tensorkg (the paper)", *columns)
    graph = data(name).train
    for title, model in MODELS.items():
        result = tested(model, name, graph, recipe(name, graph))
        figures = result.mrr, result.raw.mrr, *map(result.hits_at, HITS)
        row(title, *beside(figures, PUBLISHED[name][title]))
    print(
        "\nSimplE (target):",
        verdict(f"{result.mrr:.4f}", TARGETS[name], result.mrr >= TARGETS[name]),
    )


def implied(rows):
    """The triple that the rules derive from each row. Its relation is missing if there is none."""
    twins = {rule.relations[i]: rule.relations[-1 - i] for rule in RULES for i in (0, -1)}
    return rows.assign(head=rows["tail"], relation=rows["relation"].map(twins), tail=rows["head"])


def without_redundancy(graph):
    """Of two triples that follow from each other, a random one stays."""
    rows = graph.to_frame().iloc[:, :3]
    twins = pd.MultiIndex.from_frame(rows).get_indexer(pd.MultiIndex.from_frame(implied(rows)))
    draws = np.random.default_rng(0).random(len(rows))
    return graph.subset((twins < 0) | (draws <= draws[twins]))


def rules():
    graph = without_redundancy(data("wn18").train)
    columns = "Model", "Solver", "MRR", *(f"Hits@{k}" for k in HITS)
    table(f"Section 6.2, WN18 cut to {len(graph):,} triples: tensorkg (the paper)", *columns)
    rows = graph.to_frame().iloc[:, :3]
    labels = {"entities": graph.entities, "relations": graph.relations}
    closed = tk.KnowledgeGraph.from_triples(pd.concat([rows, implied(rows).dropna()]), **labels)
    tied, ignr = partial(tk.SimplE, rules=RULES), MODELS["SimplE-ignr"]
    for title, model, train, theirs in [
        ("ComplEx", tk.ComplEx, graph, (0.275, 0.254, 0.280, 0.313)),
        ("SimplE-ignr", ignr, graph, (0.221, 0.219, 0.220, 0.224)),
        ("SimplE", tk.SimplE, graph, (0.384, 0.334, 0.404, 0.482)),
        # Ties cannot make SimplE-ignr's scores obey these rules, so it is told what they imply.
        ("SimplE-ignr, given the implied triples", ignr, closed, (0.772, 0.715, 0.809, 0.877)),
        ("SimplE with the rules", tied, graph, (0.776, 0.715, 0.818, 0.883)),
    ]:
        result = tested(model, "wn18", train, recipe("wn18", train))
        row(title, "The recipe", *beside([result.mrr, *map(result.hits_at, HITS)], theirs))
    result = tested(tied, "wn18", graph, None)
    row(title, "The default", *beside([result.mrr, *map(result.hits_at, HITS)], theirs))
    print("\nWith the rules (target):", verdict(f"{result.mrr:.4f}", 0.94, result.mrr >= 0.94))


TABLES = {name: partial(table_1, name) for name in RECIPES} | {"rules": rules}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; by default all")
    wanted = parser.parse_args().tables
    if unknown := set(wanted) - set(TABLES):
        parser.error(f"unknown tables: {', '.join(unknown)}")
    for name in wanted or TABLES:
        TABLES[name]()
