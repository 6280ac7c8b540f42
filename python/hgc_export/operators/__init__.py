"""The translator or the restatement of each ATen operator. Importing this registers them."""

from . import (  # noqa: F401
    attention,
    division,
    gradients,
    images,
    indexing,
    layers,
    movement,
    norms,
    order,
    pooling,
    reductions,
    stores,
)
