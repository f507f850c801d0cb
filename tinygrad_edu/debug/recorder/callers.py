"""Which line of the program is making a call."""

import dis
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

from tinygrad_edu.sites import Site, site_at

_MOST_CACHED = 20_000
_STORES = "STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF"


@dataclass(slots=True)
class Caller:
    """Where a call came from."""

    site: Site  # the user's innermost line
    code: CodeType
    offset: int  # of the instruction that is running in `code`
    inside: Site | None = None  # the innermost line of an installed library that the user's line led to
    chore: str = ""  # the function of PyTorch that is doing a chore, such as "clip_grad_norm_"

    @property
    def variable(self) -> str:
        """The name under which the user's line stores the result, or ""."""
        return _stored_names(self.code).get(self.offset, "")


_callers: dict[tuple[int, int], Caller] = {}  # by the id of the code, which is much quicker to hash


def caller_at(code: CodeType, offset: int) -> Caller:
    """The instruction at `offset` in `code`."""
    key = id(code), offset
    if (who := _callers.get(key)) is None:
        if len(_callers) > _MOST_CACHED:
            _callers.clear()
        who = _callers[key] = Caller(site_at((code, offset)), code, offset)
    return who


@lru_cache(256)
def _stored_names(code: CodeType) -> dict[int, str]:
    """For each instruction whose result goes straight into a variable, the name of that variable."""
    instructions = [one for one in dis.get_instructions(code) if one.opname != "EXTENDED_ARG"]
    names: dict[int, str] = {}
    for i, store in enumerate(instructions):
        if i and store.opname.startswith(_STORES):
            first = instructions[i - 2 if instructions[i - 2].opname == "PRECALL" else i - 1]
            name = store.argval if isinstance(store.argval, str) else store.argval[0]
            names |= dict.fromkeys(range(first.offset, store.offset), name)
    return names
