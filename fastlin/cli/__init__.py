"""The `fastlin` command."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

from fastlin import errors
from fastlin.cli import commands
from fastlin.cli.arguments import make_parser
from fastlin.inference.table import printable


def run() -> None:
    """Run a command as the whole process, and exit."""
    # The libraries' objects are never garbage, so no collection need visit them, even at exit.
    gc.freeze()
    status = main()
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Bad input prints one line, and the exit status is not zero."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must print in any locale
        sys.stdout.reconfigure(errors="replace")
    args = make_parser().parse_args(argv)
    try:
        with warnings.catch_warnings(), errors.command_line():
            warnings.showwarning = lambda message, *_, **__: _report("warning", str(message))
            getattr(commands, args.command)(args)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, MemoryError) as error:
        _report("error", str(error) or type(error).__name__)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _report(kind: str, message: str) -> None:
    print(f"fastlin: {kind}: {printable(' '.join(message.splitlines()))}", file=sys.stderr)
