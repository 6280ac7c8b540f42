"""The package's exceptions. They carry the messages of the compiler and the loader."""


class Error(Exception):
    """The base of the others. By itself, a call whose arguments do not fit the model."""


class CompileError(Error):
    """The compiler refused a graph, its weights or an option."""


class ToolchainError(Error):
    """The machine lacks something, such as clang. The message says what to install."""


class LoaderError(Error):
    """libhgc failed. `status` is its name for the cause, such as "HGC_BAD_SYMBOL"."""

    def __init__(self, message: str, status: str = "") -> None:
        super().__init__(message)
        self.status = status


class CompileWarning(UserWarning):
    """A warning of the compiler's."""
