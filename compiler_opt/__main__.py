"""Runs `python -m compiler_opt`."""

from compiler_opt.cli.main import main

if __name__ == "__main__":
    main()
