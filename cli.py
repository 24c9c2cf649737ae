"""Runs the `scblock` command from a checkout."""

from scblock.cli import main

if __name__ == "__main__":
    main()
