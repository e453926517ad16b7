"""The command that compares models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import tensorkg as tk
from tensorkg.cli.estimators import Quiet, built, values
from tensorkg.cli.inputs import Device, Jobs, Reader, Seed, Symmetric, reads_graphs
from tensorkg.cli.output import Show, check_replaceable, shows_table
from tensorkg.files import replacing

_USUAL = ["simple", "complex", "distmult", "rescal"]
_PICTURES = ".png", ".svg", ".pdf"


@reads_graphs
@shows_table
def compare(
    show: Show,
    read: Reader,
    files: Annotated[list[Path] | None, Argument(help="Files of triples to fit.")] = None,
    model: Annotated[
        list[str] | None,
        Option(help="A name, with any of fit's options: transe:rank=50,max-iter=5. May repeat."),
    ] = None,
    test: Annotated[Path | None, Option(help="Triples to rank. By default a tenth of all.")] = None,
    valid: Annotated[Path | None, Option(help="More held-out triples.")] = None,
    dataset: Annotated[str | None, Option(help="A data set's name, in place of files.")] = None,
    on: Annotated[str, Option(help="The split to rank: test or valid.")] = "test",
    rank: Annotated[int | None, Option(help="For all. By default each model's own.")] = None,
    plot: Annotated[Path | None, Option(help="Draw MRR against time: .png, .svg or .pdf.")] = None,
    symmetric: Symmetric = None,
    seed: Seed = 0,
    n_jobs: Jobs = None,
    device: Device = None,
    quiet: Quiet = False,
) -> None:
    """Fit several models to one split, and print their quality, time and size."""
    if bool(files) == bool(dataset) or (dataset and (test or valid or symmetric)):
        raise ValueError(
            "Give either files, with any --test, --valid and --symmetric, or --dataset."
        )
    if (test or valid) and on in ("test", "valid") and not (test if on == "test" else valid):
        raise ValueError(f"There is no --{on} to rank. Give it, or choose the other with --on.")
    if plot:
        _check_plot(plot, [*(files or ()), *filter(None, (test, valid))], show.force)
    shared = {"seed": seed, "n_jobs": n_jobs, "device": device, "quiet": quiet}
    shared |= {} if rank is None else {"rank": rank}
    texts = [x for text in model or _USUAL for x in ([text] if ":" in text else text.split(","))]
    built_models = {text: built(shared | _options(text)) for text in texts}
    models = {text if ":" in text else x.title: x for text, x in built_models.items()}
    data: Any = dataset or read(files or [], symmetric)
    if test or valid:
        data = data, *(path and read([path]) for path in (valid, test))
    table = tk.compare(models, data, on=on, random_state=seed)
    show(table)
    if plot:
        with replacing(plot) as file:
            tk.plot.comparison(table).figure.savefig(file, format=plot.suffix.lower()[1:], dpi=150)


def _options(text: str) -> dict[str, Any]:
    name, _, rest = text.partition(":")
    options: dict[str, Any] = {"model": name.strip()}
    for setting in rest.split(",") if rest else ():
        option, equals, value = setting.strip().partition("=")
        option = option.strip().removeprefix("--").replace("-", "_")
        if not equals:  # a flag
            options[option.removeprefix("no_")] = not option.startswith("no_")
        else:
            options[option] = value if option == "init" else values(value)[0]
    return options


def _check_plot(path: Path, inputs: list[Path], force: bool) -> None:
    from tensorkg.extras import optional

    if path.suffix.lower() not in _PICTURES:
        raise ValueError(f"--plot must end in {', '.join(_PICTURES)}, and {path} does not.")
    check_replaceable([path], inputs, force, "--plot")
    optional("matplotlib", "--plot", extra="plot").use("agg")
