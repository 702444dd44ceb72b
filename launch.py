"""The same program as the `worldsweep` command."""

from worldsweep.cli.main import main

if __name__ == "__main__":
    main()
