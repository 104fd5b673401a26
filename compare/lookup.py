"""From what `-i` says to the implementation that it means."""

from collections.abc import Iterable, Sequence

from ..bindings.backends import BACKENDS
from ..reference import OPERATIONS
from ..reference.fills import Shape
from ..reference.operation import Operation
from .errors import BadInput
from .implementations import BuiltIn, Implementation
from .parsing import names_a_file, parse_implementation, unknown
from .peers import PEERS
from .user_code import UserFile

DESCRIPTIONS = {
    **{name: backend.description for name, backend in BACKENDS.items()},
    **{name: f"{peer.description}, as a peer; needs a GPU" for name, peer in PEERS.items()},
    "FILE[:function]": "your own, in a Python file; see `abreast new`",
}


def find_implementation(text: str) -> Implementation:
    if names_a_file(text):
        return UserFile.named(text)
    name, parameters = parse_implementation(text)
    if name in BACKENDS:
        return BuiltIn(text, name, tuple(parameters.items()))
    if name not in PEERS:
        raise unknown("implementation", name, DESCRIPTIONS)
    if parameters:
        raise BadInput(f"{name} has no launch parameters")
    return PEERS[name]


def common_operations(
    implementations: Iterable[Implementation], shapes: Sequence[Shape]
) -> tuple[Operation, ...]:
    """When no operation is named: those that all of them have, and that take the shapes."""
    ops = tuple(OPERATIONS.values())
    for each in implementations:
        ops = tuple(filter(each.implements, ops))
        if not ops:
            raise BadInput(
                f"name the operation that {each.label} implements: {', '.join(OPERATIONS)}"
            )
    return tuple(op for op in ops if not any(map(op.form.objection, shapes))) or ops
