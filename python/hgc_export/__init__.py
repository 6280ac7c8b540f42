"""From a PyTorch module to an hgc graph and its weights. See docs/pytorch.md."""

from .entry import Entry
from .errors import ExportError
from .exporting import Exported, ExportedEntries, export, export_entries
from .sizes import Range

__all__ = [
    "Entry",
    "ExportError",
    "Exported",
    "ExportedEntries",
    "Range",
    "export",
    "export_entries",
]
