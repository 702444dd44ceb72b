"""`worldsweep check`."""

import argparse
import logging
from collections import defaultdict
from itertools import count


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "worldsweep check",
        description="Test an agent and the parts that it runs with: shapes, seeding and exact resume.",
        epilog="Example: --config-dir examples agent=sac. Nothing is stored.",
    )
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="as for one run")
    parser.add_argument("--config-dir", help="where your own configs are")
    return parser


def main(arguments: list[str]) -> None:
    options = parser().parse_intermixed_args(arguments)
    import torch  # only now, so that --help answers at once

    from worldsweep.sweep.checking import check_agent

    torch.set_num_threads(1)
    said: defaultdict[str, count[int]] = defaultdict(count)
    # The parts are built many times over, and say the same each time.
    (handler := logging.StreamHandler()).addFilter(lambda record: next(said[record.getMessage()]) == 0)
    logging.getLogger("worldsweep").addHandler(handler)
    check_agent(*options.settings, config_dir=options.config_dir, passed=lambda what: print(f"ok: {what}"))
