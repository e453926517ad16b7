"""From a model's name and options to an estimator."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import tensorkg as tk
from tensorkg.cli import inputs
from tensorkg.cli.inputs import Device, Jobs, Seed
from tensorkg.cli.options import with_options

if TYPE_CHECKING:
    from tensorkg.models.base import Model

Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]

_NAMES = (
    "simple, complex, distmult, cp, rescal or asalsan. With torch also transe, transh, transr, "
    "stranse, conve, convkb, ermlp or ntn; or transhext and the like, which predict weights too."
)
_EXTENDED = {f"{base}Ext": base for base in ("TransE", "TransH", "TransR", "STransE")}


def _estimator(
    model: Annotated[str, Option(help=_NAMES)] = "simple",
    seed: Seed = 0,
    solver: Annotated[
        str | None, Option(help="weighted-als, als or sgd. By default, the model's.")
    ] = None,
    reg: Annotated[
        list[float] | None, Option(help="The penalty's weight. als: may repeat, once per factor.")
    ] = None,
    max_iter: Annotated[int | None, Option(help="The most sweeps to run.")] = None,
    tol: Annotated[float | None, Option(help="The relative change to stop at.")] = None,
    init: Annotated[str | None, Option(help="auto, random, spectral, or a model file.")] = None,
    nonnegative: Annotated[bool | None, Option(help="als: keep factors at or above 0.")] = None,
    accelerate: Annotated[bool | None, Option(help="als: extrapolate. On by default.")] = None,
    unobserved: Annotated[float | None, Option(help="weighted-als: the pull on rivals.")] = None,
    background: Annotated[float | None, Option(help="weighted-als: the pull on all cells.")] = None,
    penalty: Annotated[str | None, Option(help="weighted-als, sgd: n3 or l2.")] = None,
    loss: Annotated[str | None, Option(help="sgd: softmax, logistic or margin.")] = None,
    negatives: Annotated[int | None, Option(help="sgd: rivals per batch, or per fact.")] = None,
    learning_rate: Annotated[float | None, Option(help="sgd: Adagrad's rate.")] = None,
    batch_size: Annotated[int | None, Option(help="sgd: facts per step.")] = None,
    decay: Annotated[bool | None, Option(help="sgd: lower the rate evenly to 0.")] = None,
    balance: Annotated[float | None, Option(help="sgd: favour queries with few answers.")] = None,
    relation_weight: Annotated[float | None, Option(help="sgd: also predict relations.")] = None,
    ignr: Annotated[bool | None, Option(help="simple: score one direction only.")] = None,
    norm: Annotated[int | None, Option(help="transe, stranse: 1 or 2.")] = None,
    filters: Annotated[int | None, Option(help="conve, convkb: the number of filters.")] = None,
    dropout: Annotated[float | None, Option(help="conve, convkb: the share to drop.")] = None,
    l2: Annotated[float | None, Option(help="convkb: the penalty on its weights.")] = None,
    hidden: Annotated[int | None, Option(help="ermlp: the number of hidden units.")] = None,
    slices: Annotated[int | None, Option(help="ntn: the matrices per relation.")] = None,
    error: Annotated[str | None, Option(help="transhext: squared or relative.")] = None,
    emphasis: Annotated[float | None, Option(help="transhext: how much weights count.")] = None,
    dtype: Annotated[str, Option(help="float32 or float64.")] = "float32",
    n_jobs: Jobs = None,
    device: Device = None,
    quiet: Quiet = False,
) -> "Model":
    given = {name: value for name, value in locals().items() if value is not None}
    given |= {"reg": reg[0] if len(reg) == 1 else reg} if reg else {}
    return built(given)


builds_model = with_options(_estimator)


def built(given: dict[str, Any]) -> "Model":
    """From options by their names. Each goes to the model, its base or its solver."""
    from tensorkg.loading import MODELS, model_class

    settings = dict(given)
    name = _named("--model", settings.pop("model"), [*MODELS, *_EXTENDED])
    if name in _EXTENDED:
        estimator = tk.neural.WeExt(model_class(_EXTENDED[name])())
    else:
        estimator = model_class(name)()
    solvers = {cls.__name__: cls for cls in estimator.solvers}
    solver = solvers[_named("--solver", settings.pop("solver", next(iter(solvers))), [*solvers])]
    estimator.set_params(solver=solver(), random_state=settings.pop("seed"))
    estimator.set_params(verbose=False if settings.pop("quiet") else None)
    if "init" in settings:
        settings["init"] = _start(settings["init"])
    known = estimator.get_params()
    for option, value in settings.items():
        places = [x for x in (option, f"solver__{option}", f"base__{option}") if x in known]
        if not places or option in ("rules", "base"):
            raise ValueError(_misplaced(option, estimator))
        estimator.set_params(**{places[0]: value})
    return estimator


def _misplaced(option: str, estimator: "Model") -> str:
    flag = f"--{option.replace('_', '-')}"
    if owners := [
        x.__name__ for x in (tk.ALS, tk.WeightedALS, tk.SGD) if option in x().get_params()
    ]:
        solver = type(estimator.solver).__name__
        return f"{solver} has no {flag}. It belongs to --solver {' or '.join(owners)}."
    return f"{estimator.title} has no {flag}. tensorkg fit --help says which model takes what."


def _start(init: str) -> Any:
    from tensorkg.solvers.settings import STARTS

    if init in STARTS:
        return init
    if not Path(init).exists():
        raise ValueError(f"--init must be {', '.join(STARTS)} or a model file, not {init!r}.")
    return inputs.load_with_text_labels(Path(init))


def values(text: str) -> list[Any]:
    """Each item between commas: a number, true or false, or else a word."""

    def value(item: str) -> Any:
        for parse in (int, float):
            with suppress(ValueError):
                return parse(item)
        return {"true": True, "false": False}.get(item.strip().lower(), item.strip())

    return [*map(value, text.split(","))]


def _named(option: str, name: str, names: list[str]) -> str:
    choices = {each.lower(): each for each in names}
    if (plain := str(name).lower().replace("-", "").replace("_", "")) not in choices:
        raise ValueError(f"{option} must be {' or '.join(names)} here, not {name!r}.")
    return choices[plain]
