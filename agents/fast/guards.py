"""What a call depended on in Python, so that its recording is played only while all that is unchanged.

A `Trace` notes the code that ran. A `Guard` starts from the function and from that code's globals, and
follows every attribute that the code names. It errs towards noting too much, which costs only speed.
"""

import dis
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from enum import Enum
from functools import cache, partial
from operator import attrgetter, call, getitem, is_
from pathlib import PurePath
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    FunctionType,
    GenericAlias,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    UnionType,
)
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel
from torch import Tensor, nn

MOST_VALUES, LARGEST_ARRAY = 20_000, 1 << 16  # beyond which checking would cost more than running

# Libraries whose functions depend on nothing but their arguments, and on torch's generator.
PURE = frozenset(
    "abc builtins collections contextlib copy dataclasses einops enum functools itertools math numpy "  # noqa: SIM905
    "operator _operator _functools _collections_abc pydantic torch typing".split()
)
IMPURE_BUILTINS = frozenset({"print", "open", "input", "breakpoint", "eval", "exec", "globals", "__import__"})
READS_VALUES = frozenset({"numpy", "tolist", "__dlpack__"})  # a tensor's, unseen by torch's dispatcher
SETS_GENERATOR = frozenset({"manual_seed", "set_state", "set_rng_state", "get_rng_state", "fork_rng"})
REFLECTS = frozenset(
    {"getattr", "hasattr", "setattr", "vars", "__dict__", "attrgetter", "asdict", "deepcopy"}
)
OF_MODULES = frozenset({"_parameters", "_buffers", "_modules"})
STATELESS = ("_descriptor", "_tuplegetter", "_ArrayFunctionDispatcher", "ufunc")  # the ends of types' names
VALUES = (type(None), bool, int, float, complex, str, bytes, range, slice, np.generic, Enum, PurePath)


class Unrecordable(Exception):
    """Its message completes "it ..."."""


class Names(NamedTuple):
    attributes: frozenset[str]
    globals: frozenset[str]
    imports: frozenset[str]


@cache
def _names(code: CodeType) -> Names:
    instructions = list(dis.get_instructions(code))

    def named(*endings: str) -> frozenset[str]:
        return frozenset(each.argval for each in instructions if each.opname.endswith(endings))

    matches = {"getattr"} if any(each.opname == "MATCH_CLASS" for each in instructions) else set()
    attributes = named("_ATTR", "LOAD_METHOD", "IMPORT_FROM") | matches
    return Names(attributes, named("_GLOBAL", "LOAD_NAME"), named("IMPORT_NAME"))


def _is_torch(module: str) -> bool:
    return module.partition(".")[0] == "torch"


def _is_pure(module: object) -> bool:
    name = str(module)
    return name.startswith("worldsweep.agents.fast") or (
        name.partition(".")[0] in PURE and not name.startswith("numpy.random")
    )


class Trace:
    """The code that a call ran, with its globals."""

    def __init__(self) -> None:
        self.ran: dict[CodeType, dict[str, Any]] = {}
        self.paused = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        debugger = sys.gettrace()
        sys.settrace(self._hear)
        try:
            yield
        finally:
            sys.settrace(debugger)

    def _hear(self, frame: FrameType, *_: Any) -> None:
        if not self.paused:
            self.ran[frame.f_code] = frame.f_globals


class Notes:
    """Getters, with what they gave. These are columns, so that checking them is a loop in C."""

    def __init__(self) -> None:
        self.sources: list[Any] = []
        self.keys: list[Any] = []
        self.values: list[Any] = []
        self.labels: list[str] = []

    def add(self, source: Any, key: Any, value: Any, label: str) -> None:
        self.sources.append(source)
        self.keys.append(key)
        self.values.append(value)
        self.labels.append(label)


def _tensor_state(tensor: Tensor) -> tuple[object, ...]:
    hooks, gradient = tensor._backward_hooks, tensor.grad if tensor.is_leaf else None
    return (
        tensor.untyped_storage(),
        tensor.requires_grad,
        hooks and [*hooks],
        gradient is None or gradient.untyped_storage(),
    )


class Guard:
    """Raises Unrecordable if the call could reach something whose changes cannot be seen."""

    def __init__(self, trace: Trace, *roots: object) -> None:
        self.ran = trace.ran
        self.objects, self.numbers, self.measures = Notes(), Notes(), Notes()
        self.empty = Notes()  # most of all a module's many tables of hooks
        self.seen: dict[int, object] = {}
        self.waiting: list[tuple[object, str]] = [(root, "its argument") for root in roots]
        self._note_code()
        while self.waiting:
            value, label = self.waiting.pop()
            if id(value) not in self.seen:
                self.seen[id(value)] = value
                try:
                    self._visit(value, label)
                except (
                    AttributeError,
                    LookupError,
                    RuntimeError,
                    TypeError,
                ):  # as a proxy or a sparse tensor
                    raise Unrecordable(f"uses {label}, which cannot be inspected") from None

    def change(self) -> str | None:
        """The name of something that is no longer as it was."""
        objects, numbers, measures = self.objects, self.numbers, self.measures
        try:
            if (
                not any(self.empty.keys)
                and all(map(is_, map(getitem, objects.sources, objects.keys), objects.values))
                and [*map(getitem, numbers.sources, numbers.keys)] == numbers.values
                and [*map(call, measures.sources, measures.keys)] == measures.values
            ):
                return None
        except (LookupError, ValueError, RuntimeError, AttributeError):
            pass
        for notes, get in ((numbers, getitem), (objects, getitem), (measures, call), (self.empty, call)):
            for source, key, then, label in zip(*vars(notes).values(), strict=True):
                try:
                    if (now := get(source, key)) is not then and (notes is objects or now != then):
                        return label
                except (LookupError, ValueError, RuntimeError, AttributeError):
                    return label
        return None

    def _note_code(self) -> None:
        self.own: set[str] = set()  # attributes that the call's own code names
        self.torchs: set[str] = set(OF_MODULES)
        named_globals = []
        for code, scope in self.ran.items():
            names, module = _names(code), str(scope.get("__name__"))
            if _is_torch(module):
                self.torchs |= names.attributes
                named_globals += [(scope, name) for name in names.globals if name.startswith("_global_")]
            elif not _is_pure(module):
                self.own |= names.attributes | (names.globals & REFLECTS)
                named_globals += [(scope, name) for name in names.globals]
                self.waiting += [(sys.modules.get(name), name) for name in names.imports]
                if impure := names.globals & IMPURE_BUILTINS - scope.keys():
                    raise Unrecordable(f"calls {min(impure)} in {code.co_qualname}")
                if setting := (names.attributes | names.globals) & SETS_GENERATOR:
                    raise Unrecordable(f"calls {min(setting)} in {code.co_qualname}")
            if not module.startswith("worldsweep.agents.fast") and names.attributes & READS_VALUES:
                raise Unrecordable(f"reads a tensor's values into Python in {code.co_qualname}")
        self.reflects = bool(self.own & REFLECTS)
        self.torchs |= self.own
        for scope, name in named_globals:
            if name in scope:
                self._item(scope, name, name)

    def _item(self, source: Any, key: Any, label: str) -> None:
        if len(self.objects.keys) + len(self.numbers.keys) > MOST_VALUES:
            raise Unrecordable(f"can reach too much of Python's state to check, such as {label}")
        value = source[key]
        (self.numbers if isinstance(value, VALUES) else self.objects).add(source, key, value, label)
        self.waiting.append((value, label))

    def _measure(self, measure: Callable[[Any], Any], value: Any, label: str) -> None:
        self.measures.add(measure, value, measure(value), label)

    def _through(self, getter: Callable[[Any], Any], value: Any, label: str) -> None:
        """For what lies in no dictionary."""
        self._measure(
            lambda each: found if isinstance(found := getter(each), VALUES) else id(found), value, label
        )
        self.waiting.append((getter(value), label))

    def _attributes(self, scope: Mapping[str, Any], names: set[str] | None, owner: str) -> None:
        self._measure(len, scope, f"the set of {owner}'s attributes")
        for name in [name for name in scope if names is None or self.reflects or name in names]:
            self._item(scope, name, f"{owner}.{name}")

    def _visit(self, value: Any, label: str) -> None:
        if isinstance(value, VALUES) or value is Ellipsis:
            return
        if isinstance(value, Tensor):
            self._measure(_tensor_state, value, f"the memory, hooks or gradient of {label}")
            self.waiting += [(hook, label) for hook in (value._backward_hooks or {}).values()]
            if vars(value):
                self._attributes(vars(value), self.own, label)
        elif isinstance(value, ModuleType):
            if value is np and "random" in self.own:
                raise Unrecordable("draws from NumPy's generator")
            if not _is_pure(value.__name__):
                self._attributes(vars(value), self.own, value.__name__)
        elif isinstance(value, type):
            self._visit_class(value, label)
        elif isinstance(value, np.ndarray) and value.nbytes <= LARGEST_ARRAY and value.dtype != object:
            self._measure(np.ndarray.tobytes, value, label)
        elif not self._visit_callable(value, label):
            self._visit_instance(value, label)

    def _visit_class(self, kind: type, label: str) -> None:
        for each in kind.__mro__:
            if _is_pure(each.__module__):
                continue
            if _is_native(each):
                raise Unrecordable(f"uses {label} ({each.__module__}.{each.__name__}), whose state is hidden")
            methods = {name for name, member in vars(each).items() if isinstance(member, FunctionType)}
            ran = {name for name in methods if name.startswith("__") or vars(each)[name].__code__ in self.ran}
            self._attributes(
                vars(each), (self.torchs if issubclass(kind, nn.Module) else self.own) | ran, each.__name__
            )

    def _visit_callable(self, value: Any, label: str) -> bool:
        """Whether it is one."""
        inner: list[object] = []
        if isinstance(value, FunctionType):
            if value.__code__ in self.ran:
                for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
                    with suppress(ValueError):  # it is empty
                        self._through(attrgetter("cell_contents"), cell, name)
                inner = [value.__defaults__, value.__kwdefaults__]
                self._attributes(vars(value), self.own, value.__name__)
        elif isinstance(value, MethodType):
            inner = [value.__self__, value.__func__]
        elif isinstance(value, BuiltinFunctionType):
            owner = value.__self__
            if owner is not None and not isinstance(owner, ModuleType):
                inner = [owner]
            elif not _is_pure(value.__module__) or value.__name__ in IMPURE_BUILTINS:
                raise Unrecordable(f"calls {label}")
        elif isinstance(value, partial):
            inner = [value.func, value.args, value.keywords]
        elif isinstance(value, property):
            inner = [value.fget, value.fset]
        elif _is_pure(type(value).__module__) and "__wrapped__" in dir(value):  # a cache, or a recording
            inner = [value.__wrapped__]
        elif not type(value).__name__.endswith(STATELESS):
            return False
        self.waiting += [(each, label) for each in inner]
        return True

    def _visit_instance(self, value: Any, label: str) -> None:
        kind = type(value)
        if isinstance(value, dict | list | deque):
            (self.measures if value else self.empty).add(len, value, len(value), f"the length of {label}")
            for key in value if isinstance(value, dict) else range(len(value)):
                self._item(value, key, f"{label}[{key!r}]")
        elif isinstance(value, set):
            self._measure(frozenset, value, label)
            self.waiting += [(each, label) for each in value]
        elif isinstance(value, tuple | frozenset):
            self.waiting += [(each, label) for each in value]
        elif isinstance(value, ContextVar):
            self._through(lambda variable: variable.get(None), value, label)
            return
        elif kind.__module__ == "typing" or isinstance(value, UnionType | GenericAlias):
            return
        elif any(_is_native(each) and not _is_torch(each.__module__) for each in kind.__mro__[:-1]):
            raise Unrecordable(f"uses {label} ({kind.__module__}.{kind.__name__}), whose state is hidden")
        self.waiting.append((kind, label))
        of_torch = any(_is_torch(each.__module__) for each in kind.__mro__)
        # What a library reads of its own objects is not known, nor what pydantic reads of settings.
        whole = isinstance(value, BaseModel) or (_is_pure(kind.__module__) and not of_torch)
        names = None if whole else self.torchs if of_torch else self.own
        if isinstance(scope := getattr(value, "__dict__", None), dict):
            self._attributes(scope, names, kind.__name__)
        for name in self.own:
            if isinstance(getattr(kind, name, None), MemberDescriptorType) and hasattr(value, name):
                self._through(attrgetter(name), value, f"{kind.__name__}.{name}")


def _is_native(kind: type) -> bool:
    """Written in C, so that its instances' state is in no attribute."""
    made_by_python = 1 << 9
    return not kind.__flags__ & made_by_python or isinstance(vars(kind).get("__new__"), BuiltinFunctionType)
