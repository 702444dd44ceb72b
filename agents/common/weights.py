"""Starting from another run's weights."""

from collections.abc import Mapping

from torch import Tensor, nn


def load_weights(module: nn.Module, saved: Mapping[str, Tensor], leaving: tuple[str, ...] = ()) -> None:
    """Raises ValueError unless they fit. Names that hold one of `leaving` stay as they are.

    An added loss that only one of the two runs has is passed over.
    """
    own, theirs = (
        {name: value for name, value in each.items() if not any(part in name for part in leaving)}
        for each in (module.state_dict(), saved)
    )
    for name in own | theirs:
        here, there = (f"{[*each[name].shape]}" if name in each else "absent" for each in (own, theirs))
        if here != there and not ("added_losses." in name and "absent" in (here, there)):
            raise ValueError(f"{name} is {there} there, and {here} here")
    module.load_state_dict({name: theirs[name] for name in own if name in theirs}, strict=False)
