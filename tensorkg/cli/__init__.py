"""The `tensorkg` command: a thin layer over the library, which loads on first use."""

import atexit
import gc
import re
import signal
import sys
import warnings

from tensorkg.cli.commands import app

# The library's messages name keywords. Here the user needs the option.
_KEYWORD = re.compile(
    r"\b(columns|sep|header|skip_rows|quotes|encoding|duplicates|known|dtype|attributes|grid"
    r"|metric|nonnegative|ignr|rules|triples|format"
    r"|sheet|variable|literals|on_bad_rows|resume|first_index|device)=(\w*)"
)


def _as_option(match: re.Match[str]) -> str:
    option = match[1].replace("_", "-")
    return {"True": f"--{option}", "False": f"--no-{option}"}.get(
        match[2], f"--{option} {match[2]}"
    )


def main() -> None:
    # Imports make half a million lasting objects. Searching those for cycles, as they come and
    # again at the exit, would take over a third of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    warnings.formatwarning = lambda message, *_: f"Warning: {message}\n"
    # As an exception, SIGTERM still lets an unfinished output file be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="tensorkg")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}")
    except (ValueError, MemoryError, ModuleNotFoundError) as error:
        message = re.sub(r"tk\.(\w+)\(\)", r"\1", str(error)).replace("solver=", "--solver ")
        message = message.replace("with_entity_info", "fit --entity-info")
        message = _KEYWORD.sub(_as_option, message)
        sys.exit("Error: " + (re.sub(r"(--[\w-]+) (?=[ .,])", r"\1", message) or "Out of memory."))
