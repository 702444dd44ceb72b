"""How a user's own classes get into one of our agents: in place of a component, or as another loss."""

import inspect
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import torch
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, create_model, model_validator
from torch import Tensor, nn

from worldsweep.agents.base import Unsuited
from worldsweep.agents.common.replay import Batch

Kind = TypeVar("Kind")


class Swappable(BaseModel, frozen=True):
    """Settings whose `_target_` may name a user's class. Any keys that are not ours are then its options."""

    needs_target: ClassVar[bool] = False
    target: str | None = Field(default=None, alias="_target_")
    _options: dict[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _with_options(cls, values: Any, validate: Callable[[Any], Self]) -> Self:
        if not isinstance(values, dict) or not values.get("_target_"):
            if cls.needs_target and not isinstance(values, cls):
                raise ValueError("needs a _target_ that names its class, as in mine.MyLoss")
            return validate(values)
        ours = {field.alias or name for name, field in cls.model_fields.items()}
        settings = validate({key: value for key, value in values.items() if key in ours})
        settings._options.update((key, value) for key, value in values.items() if key not in ours)
        return settings

    def build(self, base: type[Kind], *arguments: Any) -> Kind:
        """The `_target_`, which must be a subclass of `base`, made from `arguments` and its options."""
        try:
            kind: Any = pkgutil.resolve_name(str(self.target))
        except Exception as error:  # a user's module can raise anything
            raise ValueError(f"cannot import _target_ {self.target}: {error!r}") from None
        if not (isinstance(kind, type) and issubclass(kind, base)):
            raise ValueError(f"{self.target} is not a subclass of {base.__module__}.{base.__name__}")
        parameters = [*inspect.signature(kind, eval_str=True).parameters.values()][len(arguments) :]
        return kind(*arguments, **self._checked_options(parameters))

    def _checked_options(self, parameters: list[inspect.Parameter]) -> dict[str, Any]:
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        fields: dict[str, Any] = {
            each.name: (
                Any if each.annotation is each.empty else each.annotation,
                ... if each.default is each.empty else each.default,
            )
            for each in named
        }
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
        config = ConfigDict(extra="allow" if takes_any else "forbid", arbitrary_types_allowed=True)
        try:
            checked = create_model("Options", __config__=config, **fields)(**self._options)
        except ValidationError as error:
            faults = "; ".join(f"{each['loc'][0]}: {each['msg'].lower()}" for each in error.errors())
            raise ValueError(f"{self.target}: {faults}. It takes: {', '.join(fields) or 'nothing'}") from None
        return {name: value for name, value in checked if name in self._options}


class AddedLoss(Swappable, frozen=True):
    needs_target = True


def targets_in(settings: Any) -> Iterator[str]:
    """The users' classes that an agent's settings name."""
    if isinstance(settings, Swappable) and settings.target:
        yield settings.target
    if isinstance(settings, BaseModel | dict):
        for value in dict(settings).values():
            yield from targets_in(value)


class Sizes(NamedTuple):
    """The length of the last axis of the tensors that a loss is given."""

    embedding: int
    state: int
    action: int


class Loss(nn.Module):
    """A term that is added to the world model's loss. Its constructor is given `Sizes`, and its options."""

    def forward(
        self, batch: Batch, embeddings: Tensor, states: Tensor, progress: Tensor
    ) -> Tensor | dict[str, Tensor]:
        """Gives a scalar; or a dict of scalars to log, of which "loss" is the one that is minimised.

        `embeddings` and `states` are [time, rows, ...]. `progress` runs from 0 to 1 over the updates.
        """
        raise NotImplementedError(f"{type(self).__name__} must define forward")


class AddedLosses(nn.ModuleDict):
    def __init__(self, settings: Mapping[str, AddedLoss], sizes: Sizes) -> None:
        super().__init__()
        # A seed then gives the same initial model and the same random episodes with a loss as without.
        with torch.random.fork_rng(devices=[]):
            self.update({name: each.build(Loss, sizes) for name, each in settings.items()})

    def forward(self, terms: dict[str, Tensor], *inputs: Any) -> dict[str, Tensor]:
        """The model's own `terms` with each added loss, and with their sum under "loss"."""
        terms = dict(terms)
        for name, loss in self.items():
            given = loss(*inputs)
            outputs = given if isinstance(given, dict) else {"loss": given}
            if "loss" not in outputs or any(
                not isinstance(each, Tensor) or each.ndim for each in outputs.values()
            ):
                raise Unsuited(
                    f"agent.losses.{name} must give a tensor with no axes, or a dict of them with the key "
                    f"'loss', and gave {given!r:.80}"
                )
            if f"loss/{name}" in terms:
                raise Unsuited(f"agent.losses.{name} has the name of one of the model's own losses")
            terms["loss"] = terms["loss"] + outputs["loss"]
            terms |= {f"loss/{name}" if key == "loss" else f"{name}/{key}": v for key, v in outputs.items()}
        return terms
