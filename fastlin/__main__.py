"""`python -m fastlin`."""

from fastlin.cli import run

run()
