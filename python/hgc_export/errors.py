"""How the exporter refuses a module."""

import contextlib
from collections.abc import Iterable, Iterator


class ExportError(Exception):
    """The module does something that no hgc graph can. `modules` has the paths of the submodules
    whose operators could not be mapped, if that is the cause."""

    def __init__(self, message: str, modules: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.modules = frozenset(modules)


@contextlib.contextmanager
def refusing_errors(what: str = "PyTorch cannot trace the module") -> Iterator[None]:
    try:
        yield
    except ExportError:
        raise
    except Exception as error:
        raise ExportError(f"{what}: {type(error).__name__}: {error}") from error
