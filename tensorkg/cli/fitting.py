"""The commands that fit models."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import tensorkg as tk
from tensorkg.cli import inputs
from tensorkg.cli.estimators import builds_model, values
from tensorkg.cli.inputs import Files, Reader, Symmetric, reads_graphs
from tensorkg.cli.output import Show, check_model_output, note, shows_table, size_of
from tensorkg.files import check_writable
from tensorkg.interrupts import HeldSignals

if TYPE_CHECKING:
    from tensorkg.models.base import Model

Unknown = Annotated[Path | None, Option(help="A file of triples that are neither true nor false.")]
Rules = Annotated[list[Path] | None, Option(help="A file of rules to obey. May repeat.")]
Attributes = Annotated[Path | None, Option(help="rescal: a table with a row per entity.")]


@reads_graphs
@builds_model
def fit(
    estimator: "Model",
    read: Reader,
    files: Files,
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    rank: Annotated[int | None, Option(help="By default the model's, or --init's.")] = None,
    valid: Annotated[
        Path | None, Option(help="A file of held-out triples, to stop at the best sweep.")
    ] = None,
    symmetric: Symmetric = None,
    unknown: Unknown = None,
    attributes: Attributes = None,
    rules: Rules = None,
    entity_info: inputs.EntityInfo = None,
    sample_weight: Annotated[
        str | None, Option(help="weighted-als, sgd: the column that says how far to trust a row.")
    ] = None,
    facts: Annotated[bool, Option(help="Whether the model file holds the triples.")] = True,
    checkpoint: Annotated[
        Path | None, Option(help="A checkpoint to keep. By default OUTPUT.checkpoint, until done.")
    ] = None,
    checkpoint_every: Annotated[float, Option(help="The seconds between checkpoints.")] = 60,
    resume: Annotated[
        bool | None, Option(help="Go on from the checkpoint, if there is one.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(help="A Dask scheduler's address. Its workers then share the triples.")
    ] = None,
) -> None:
    """Fit a model to a graph, and save it. Ctrl-C and SIGTERM leave a checkpoint."""
    check_model_output(output)
    kept = checkpoint or output.with_name(f"{output.name}.checkpoint")
    if (place := check_writable(kept)) == check_writable(output):
        raise ValueError("--checkpoint and --output must be different files.")
    plan = tk.Checkpoint(kept, checkpoint_every, final=bool(checkpoint), facts=facts)
    weigh = read.of_triples(sample_weight) if sample_weight else None
    with _connected(scheduler, estimator) as client:
        graph, weights = _training_data(read, files, symmetric, unknown, weigh, client)
        graph = read.with_entity_info(graph, entity_info)
        table = read.attributes(attributes)
        held, began = read([valid]) if valid else None, perf_counter()
        if rank is None:
            rank = getattr(estimator.chosen_solver().init, "rank", estimator.rank)
        estimator.set_params(rank=rank, rules=read.rules(rules))
        try:
            estimator.fit(
                graph, held, sample_weight=weights, attributes=table,
                checkpoint=plan, resume=resume, client=client,
            )  # fmt: skip
        except (KeyboardInterrupt, SystemExit, ConnectionError):
            if place.exists():
                note(f"Stopped. To go on from {kept}, run the same command with --resume.")
            raise
    seconds, error = perf_counter() - began, estimator.relative_error_
    with HeldSignals():
        estimator.save(output, facts=facts)
        if not checkpoint:
            kept.expanduser().unlink(missing_ok=True)
    if estimator.verbose is not False:
        sweeps = len(estimator.history_)
        summary = f"{sweeps} sweep{'s' * (sweeps > 1)}, {seconds:.1f} s"
        summary += "" if error is None else f", relative error {error:.4f}"
        note(f"Fitted {estimator.title} to {size_of(graph)}: {summary}.")
        note(f"Saved {output}")


@reads_graphs
@builds_model
@shows_table
def select_rank(
    show: Show,
    estimator: "Model",
    read: Reader,
    files: Files,
    ranks: Annotated[str, Option(help="The ranks to try, between commas.")] = "2,4,8,16,32,64",
    restarts: Annotated[int, Option(help="Fits per rank.")] = 3,
    metric: Annotated[str | None, Option(help="mrr or mse. By default, as suits the fit.")] = None,
    symmetric: Symmetric = None,
    unknown: Unknown = None,
    attributes: Attributes = None,
    rules: Rules = None,
) -> None:
    """Compare ranks by fit, held-out quality and agreement, and recommend one."""
    graph = _read_graph(read, files, symmetric, unknown)
    table = read.attributes(attributes)
    estimator.set_params(rules=read.rules(rules))
    found = tk.select_rank(
        estimator, graph, values(ranks), restarts, metric=metric, attributes=table
    )
    show(found)


@reads_graphs
@builds_model
@shows_table
def cross_validate(
    show: Show,
    estimator: "Model",
    read: Reader,
    files: Files,
    rank: Annotated[int | None, Option(help="By default the model's.")] = None,
    folds: Annotated[int, Option(help="How many parts to deal the cells into.")] = 10,
    held_out: Annotated[str, Option(help="What a fit sees of a fold: zero or unknown.")] = "zero",
    normalize: Annotated[
        bool, Option("--normalize", help="Scale each pair's scores to unit length.")
    ] = False,
    grid: Annotated[
        list[str] | None, Option(help="Settings for each fold to choose among, as reg=1,5,10.")
    ] = None,
    symmetric: Symmetric = None,
    unknown: Unknown = None,
    attributes: Attributes = None,
    rules: Rules = None,
) -> None:
    """Hold out each part of all the cells in turn, and print the AUC-PR."""
    choices: dict[str, list[Any]] = {}
    for name, _, listed in (setting.partition("=") for setting in grid or ()):
        key = name if name == "rank" else f"solver__{name.replace('-', '_')}"
        choices[key] = choices.get(key, []) + values(listed)
    estimator.set_params(rank=estimator.rank if rank is None else rank, rules=read.rules(rules))
    table = tk.cross_validate_cells(
        estimator, _read_graph(read, files, symmetric, unknown), folds,
        held_out=held_out, normalize=normalize, grid=choices,
        attributes=read.attributes(attributes),
    )  # fmt: skip
    show(table.reset_index())
    if estimator.verbose is not False:
        note(
            "AUC-PR {:.4f}, standard deviation {:.4f}".format(*table["auc_pr"].agg(["mean", "std"]))
        )


def _connected(scheduler: str | None, estimator: "Model") -> AbstractContextManager[Any]:
    """To a cluster, if one is named. What cannot run is refused before any file is read."""
    from tensorkg.engines.selection import open_engine
    from tensorkg.models.posing import require_distributable
    from tensorkg.workers import connect

    if scheduler is None:
        open_engine(estimator.device, "float32", estimator.n_jobs)
        return nullcontext()
    require_distributable(estimator)
    return connect(scheduler)


def _training_data(
    read: Reader,
    files: list[Path],
    symmetric: list[str] | None,
    unknown: Path | None,
    weigh: Reader | None,
    client: Any,
) -> tuple[Any, Any]:
    """The graph, and any weights. Parquet goes straight to a cluster's workers."""
    if client and read.can_spread(files):
        if unknown or weigh:
            raise ValueError("Parquet on a cluster takes neither --unknown nor --sample-weight.")
        return read.spread(files, symmetric, client), None
    graph = _read_graph(read, files, symmetric, unknown)
    return graph, weigh and _read_graph(weigh, files, symmetric, None).hiding(graph.unknown).values


def _read_graph(
    read: Reader, files: list[Path], symmetric: list[str] | None, unknown: Path | None
) -> "tk.KnowledgeGraph":
    graph = read(files, symmetric)
    return graph.with_unknown(read.of_triples()([unknown])) if unknown else graph
