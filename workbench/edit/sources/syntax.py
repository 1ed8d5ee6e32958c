"""Checks that text is valid Python, without running it."""

import ast
import warnings


def syntax_error(code: str, allow_await: bool = False) -> SyntaxError | None:
    """Return what is wrong with the code. A notebook may await outside a function."""
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if allow_await else 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            compile(code, "<source>", "exec", flags, dont_inherit=True)
        except SyntaxError as error:
            return error
        except ValueError as error:  # a null byte, before Python 3.12
            return SyntaxError(str(error))
    return None
