"""Whether an agent's code is as it was released.

The fast path's shortcuts stand in for code that they never run, such as a decoder's `forward`. So only
released code gets them. `make stock` writes the hashes of what is released.
"""

import json
import sys
from functools import cache
from pathlib import Path
from types import FunctionType

from worldsweep.store.fingerprint import fingerprint, is_own

FILE = Path(__file__).with_name("stock.json")
AGENTS = ("worldsweep.agents.planet.agent", "worldsweep.agents.sets.agent", "worldsweep.agents.tdmpc2.agent")
STOOD_IN_FOR = ("worldsweep.agents.", "worldsweep.planners.base", "worldsweep.planners.tree")


def hashes(*agents: str) -> dict[str, str]:
    return {
        name: digest for name, digest in fingerprint(agents).modules.items() if name.startswith(STOOD_IN_FOR)
    }


@cache
def departure(agent: type) -> str | None:
    """How its code differs from what was released."""
    if agent.__module__ not in AGENTS:
        return f"{agent.__name__} is a class of your own"
    released = json.loads(FILE.read_bytes())
    for name, digest in hashes(agent.__module__).items():
        if released.get(name) != digest:
            return f"{name} has been edited"
        if name in sys.modules and (patched := _patched(name)):
            return f"{name}.{patched} has been replaced"
    return None


def _patched(module: str) -> str | None:
    """A function or a class that someone else has put in one of ours."""
    members = dict(vars(sys.modules[module]))
    for name, kind in [*members.items()]:
        if isinstance(kind, type) and kind.__module__ == module and not hasattr(kind, "model_fields"):
            members |= {f"{name}.{own}": member for own, member in vars(kind).items()}
    for name, member in members.items():
        if isinstance(member, FunctionType):
            home = str(member.__globals__.get("__name__"))
        else:
            home = member.__module__ if isinstance(member, type) else ""
        if not home.startswith("worldsweep.") and is_own(home):
            return name
    return None


if __name__ == "__main__":
    FILE.write_text(json.dumps(hashes(*AGENTS), indent=2) + "\n")
