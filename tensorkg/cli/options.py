"""Options that several commands share, each group as the parameters of a function."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any

Command = Callable[..., None]


def with_options(build: Callable[..., Any]) -> Callable[[Command], Command]:
    """Give a command the options of `build`, and pass it the result as its first argument."""
    options = signature(build).parameters

    def decorate(command: Command) -> Command:
        first, *own = signature(command).parameters.values()

        @wraps(command)
        def run(**arguments: Any) -> None:
            built = build(**{name: arguments.pop(name) for name in options})
            command(**{first.name: built}, **arguments)

        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *options.values())]
        run.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate
