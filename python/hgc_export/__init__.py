"""From a PyTorch module to an hgc graph and its weights. See docs/pytorch.md."""

from .graph import ExportError, Range
from .trace import Exported, export

__all__ = ["ExportError", "Exported", "Range", "export"]
