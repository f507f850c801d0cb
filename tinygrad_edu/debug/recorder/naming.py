"""What the user calls their layers and tensors, and which modules are running."""

import inspect
from collections.abc import Iterator
from typing import Any

from tinygrad_edu.debug.recorder.library import Library, Tensor
from tinygrad_edu.debug.recorder.tensor_table import TensorFacts, TensorTable
from tinygrad_edu.engine.checks.variables import Found, running_frames, search, variables_of
from tinygrad_edu.runs.record import Call
from tinygrad_edu.sites import Site, is_installed


class Running:
    """One call of a module. A long run makes thousands, so it gets its name only if a row needs it."""

    call: Call | None = None
    # Only for the outermost:
    name: str
    site: Site
    grad_enabled: bool
    arguments: frozenset[TensorFacts] = frozenset()
    members: set[int] | None = None  # the ids of what the model lists

    def __init__(self, module: Any, parent: "Running | None") -> None:
        self.module, self.parent = module, parent
        self.training: bool = parent.training if parent else getattr(module, "training", True)

    def outwards(self) -> Iterator["Running"]:
        """This call, and then those that it is inside."""
        running: Running | None = self
        while running:
            yield running
            running = running.parent

    @property
    def outermost(self) -> "Running":
        """The call that the program made itself."""
        return self.parent.outermost if self.parent else self


def _kind_of(module: Any) -> str:
    """A stage of a Sequential may be a function."""
    return module.__name__ if inspect.isroutine(module) else type(module).__name__


def _is_users(module: Any) -> bool:
    code = getattr(inspect.unwrap(getattr(type(module), "forward", module)), "__code__", None)
    return code is not None and not is_installed(code.co_filename)


def _callers_name(model: Any, name: str) -> str:
    """A function may know a model only as `self`, or by a name that its caller has for another model."""
    for frame in running_frames():
        if not is_installed(frame.f_code.co_filename):
            variables = {one.path: one.value for one in variables_of(frame) if one.path != "self"}
            namesake = variables.get(name, model)
            if name == type(model).__name__ or (namesake is not model and type(namesake) is type(model)):
                name = next((path for path, value in variables.items() if value is model), name)
    return name


class Names:
    """Remembers the path of all that a model holds, such as "model.blocks.2.weight"."""

    def __init__(self, library: Library, table: TensorTable) -> None:
        self._library, self._table = library, table  # the table takes modules as well as tensors

    def path_of(self, thing: Any) -> str:
        """The path that it is known by so far, or ""."""
        facts = self._table.by_id.get(id(thing))
        return facts.path if facts else ""

    def name_of_model(self, model: Any) -> str:
        """The name of a module that the program calls itself."""
        if path := self.path_of(model):
            return path
        # A module that holds nothing, such as a loss, may be new at each step. So the search is short.
        is_bare = not any(self._library.members(model))
        if is_bare or not self._learn_from_holder(model):
            self._learn(model, self._variable_name(model, 0 if is_bare else 4) or type(model).__name__)
        return self.path_of(model)

    def call_of(self, running: Running) -> Call:
        """What the record says of this call."""
        if running.call is None:
            module, parent = running.module, running.parent
            name = self._name_in(parent, module) if parent else running.name
            call = running.call = Call(name, _kind_of(module), self.call_of(parent) if parent else None)
            facts = self._table.by_id.get(id(module))
            call.made_at = facts.caller.site if facts and facts.caller else None
            call.is_users = _is_users(module)
            if parent is None:
                call.site, call.training = running.site, running.training
                call.grad_enabled = running.grad_enabled
        return running.call

    def _name_in(self, parent: Running, module: Any) -> str:
        """A module that is called by another than its holder is known by its path from the top."""
        outer = self.call_of(parent).path
        path = self._path_in(parent, module) or f"{outer}.{_kind_of(module)}"
        prefix = outer if path.startswith(f"{outer}.") else outer.partition(".")[0]
        return path.removeprefix(f"{prefix}.")

    def is_registered(self, facts: TensorFacts, running: Running | None) -> bool:
        """Whether the outermost running module lists the tensor, or was given it or a model that does."""
        if running is None:
            return False
        return facts in running.outermost.arguments or id(facts.tensor) in self._members(running.outermost)

    def name_of_leaf(self, tensor: Tensor, running: Running | None) -> tuple[str, bool]:
        """What to call it, and whether a running module holds it."""
        if running and self._table[tensor] not in running.outermost.arguments:
            if path := self._path_in(running, tensor):
                return path, True
        elif path := self.path_of(tensor):
            return path, False
        path = self._learn_from_holder(tensor) if isinstance(tensor, self._library.parameter_type) else ""
        return path or self._variable_name(tensor, 4 if tensor.requires_grad else 0), False

    def _variable_name(self, thing: Any, depth: int) -> str:
        found = search(self._library.variables(), thing, depth)
        return found.path.removeprefix("self.") if found else ""

    def _learn(self, model: Any, name: str) -> None:
        is_new = not self.path_of(model)  # its parts may have been met alone, while it was being built
        self._table[model].path = name
        for path, member in self._library.members(model):
            if is_new or not self.path_of(member):
                self._table[member].path = f"{name}.{path}"

    def _learn_from_holder(self, thing: Any) -> str:
        """Name `thing` as a part of the largest model in sight that holds it."""
        holders = []
        for name, model in self._library.models_in_sight():
            parts = [model, *(member for _, member in self._library.members(model))]
            if any(part is thing for part in parts):
                holders.append((len(parts), name, model))
        if holders:
            _, name, model = max(holders, key=lambda holder: holder[0])
            self._learn(model, self.path_of(model) or _callers_name(model, name))
        return self.path_of(thing)

    def _members(self, outermost: Running) -> set[int]:
        """A model may change between calls, so each call looks afresh."""
        if outermost.members is None:
            self._learn(outermost.module, outermost.name)
            models = [outermost.module, *(facts.tensor for facts in outermost.arguments)]
            outermost.members = {id(member) for one in models for _, member in self._library.members(one)}
        return outermost.members

    def _path_in(self, running: Running, thing: Any) -> str:
        if not self.path_of(thing):
            self._members(running.outermost)
        if path := self.path_of(thing):
            return path
        for one in running.outwards():  # in a plain attribute, list or dict, or in a module that is
            if (found := search([Found(one.module)], thing, depth=3)) and found.path:
                return f"{self.call_of(one).path}.{found.path}"
            for path, member in self._library.members(one.module) if not self.path_of(one.module) else ():
                if member is thing:
                    return f"{self.call_of(one).path}.{path}"
        return ""
