import types
from typing import Any


def in_place_of(function: Any, edited: Any) -> Any:
    """The edited function, with the variables and the defaults that yours has."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    names = globals() | function.__globals__ | {name: cell.cell_contents for name, cell in cells}
    new = types.FunctionType(edited.__code__, names, argdefs=function.__defaults__)
    new.__kwdefaults__ = function.__kwdefaults__
    return new
