"""The `stacker` command. Each command imports what it needs when it runs, so that `--help` is quick."""

from stacker.cli.commands import main

__all__ = ["main"]
