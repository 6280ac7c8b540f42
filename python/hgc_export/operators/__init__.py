"""The translator or the restatement of each ATen operator. Importing this registers them."""

from . import (  # noqa: F401
    attention,
    division,
    images,
    indexing,
    layers,
    movement,
    order,
    reductions,
    stores,
)
