"""The same program as the `worldsweep` command."""

from worldsweep.sweep.cli import main

if __name__ == "__main__":
    main()
