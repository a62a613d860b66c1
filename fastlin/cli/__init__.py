"""The `fastlin` command."""

import io
import os
import re
import sys
import warnings
from collections.abc import Sequence

from fastlin.cli import commands
from fastlin.cli.arguments import make_parser
from fastlin.inference.table import printable

_KEYWORDS = (
    "categorical|features|separator|decimal|thousands|encoding|names|missing|learning_rate|"
    "interaction_only|standardize"
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Bad input prints one line, and the exit status is not zero."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must print in any locale
        sys.stdout.reconfigure(errors="replace")
    args = make_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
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
    """Print a message on one line, with Python's keywords spelt as options."""
    message = message.replace("In a scan, declare", "Declare")
    message = re.sub(
        r"read the data with fastlin\.scan\(\.\.\., (missing='drop')\)", r"pass \1", message
    )
    message = re.sub(
        rf"\b({_KEYWORDS})=(?:\[([^\]]*)\]|True)?",
        lambda m: f"--{m[1].replace('_', '-')} {m[2] or ''}",
        message,
    )
    message = re.sub(
        r"\b(na_values|max_epochs)\b", lambda m: f"--{m[1].replace('_', '-')}", message
    )
    print(f"fastlin: {kind}: {printable(' '.join(message.splitlines()))}", file=sys.stderr)
