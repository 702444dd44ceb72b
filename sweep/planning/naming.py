"""Which folder a condition has.

The name holds the chosen groups and the settings that are not their defaults. So a key added later
renames nothing, and a changed default shows up as a stored run that no longer matches its name.
"""

import json
from collections.abc import Mapping
from itertools import combinations
from typing import Any

from worldsweep.store.conditions import condition_name, condition_of, differing, same, with_hash
from worldsweep.sweep.config.requests import Request

MOST_MOVED = 3  # typed settings whose defaults have changed, with which a stored condition is still found


class Conditions:
    """The conditions of one study: those on disk, and those that this sweep adds."""

    def __init__(self, stored: Mapping[str, dict[str, Any]]) -> None:
        self.stored = dict(stored)
        self.claimed: dict[str, dict[str, Any]] = {}

    def name_all(self, requests: list[Request]) -> list[str]:
        """Requests that a stored condition matches exactly get its folder, before any other can."""
        settings = [condition_of(request.config.model_dump()) for request in requests]
        stored = [self._stored(*pair) for pair in zip(requests, settings, strict=True)]
        return [
            name or self._own(request, own)
            for name, request, own in zip(stored, requests, settings, strict=True)
        ]

    def _stored(self, request: Request, settings: dict[str, Any]) -> str | None:
        """A stored condition with these very settings, even if the defaults of its day named it otherwise."""
        own = condition_name(request.choices, _pick(settings, request.changed))
        for name in [own, *self.stored]:
            stored = self.stored.get(name)
            if name != own and stored and stored.keys() - settings.keys():
                continue  # it may have been given a key that this request leaves out
            if stored and not differing(stored, settings) and all(key in stored for key in request.changed):
                self.claimed.setdefault(name, settings)
                return name
        return None

    def _own(self, request: Request, settings: dict[str, Any]) -> str:
        name = condition_name(request.choices, _pick(settings, request.changed))
        if name not in self.stored:
            name = self._under_old_defaults(request, settings) or name
        # A value that the user typed is wanted, even though it has since become the default.
        if typed := [
            key
            for key in differing(self.stored.get(name, {}), settings)
            if key in request.typed and key not in request.changed
        ]:
            name = condition_name(request.choices, _pick(settings, request.changed + typed))
        if not same(self.claimed.setdefault(name, settings), settings):
            name = with_hash(name, json.dumps(settings, sort_keys=True))
        return name

    def _under_old_defaults(self, request: Request, settings: dict[str, Any]) -> str | None:
        """The name that this command gave before a value in it became, or ceased to be, the default."""
        given = _pick(settings, request.changed + request.typed)
        fitting = {
            name
            for name, stored in self.stored.items()
            if same(_pick(stored, [*given]), given) and same(self.claimed.get(name, settings), settings)
        }
        for count in range(1, MOST_MOVED + 1 if fitting else 0):
            for moved in combinations(given, count):
                named = _pick(settings, [*{*request.changed} ^ {*moved}])
                if (name := condition_name(request.choices, named)) in fitting:
                    return name
        return None


def _pick(settings: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    return {key: settings[key] for key in keys if key in settings}
