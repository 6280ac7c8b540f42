"""The translator or the restatement of each ATen operator. Importing this registers them."""

from . import (  # noqa: F401
    algebra,
    attention,
    division,
    gradients,
    images,
    indexing,
    layers,
    losses,
    movement,
    norms,
    order,
    pooling,
    recurrent,
    reductions,
    searching,
    stores,
    strides,
)
