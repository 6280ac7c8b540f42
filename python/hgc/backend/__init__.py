"""hgc as a back end of torch.compile. See docs/python.md.

PyTorch hands over a forward and a backward graph of ATen calls. Each is cut into regions that hgc
can take, and calls that stay in eager PyTorch. A region is compiled when it is first called.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch._inductor.decomposition  # noqa: F401  (on ROCm, it makes a batch norm the plain one)
from torch import fx
from torch._decomp import get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition

from .partition import partitioned
from .region import Options
from .rewriting import prepare_joint, rewrite
from .substitutes import substituting

__all__ = ["backend"]

# PyTorch saves the operands of these. Of their parts it knows that they can be computed again.
RECOMPUTED_THROUGH = [torch.ops.aten.tanh_backward, torch.ops.aten.sigmoid_backward]


def compile_graph(module: fx.GraphModule, _examples: object, options: Options) -> Any:
    rewrite(module.graph)
    return make_boxed_func(partitioned(module, options).forward)


def split_forward_and_backward(joint: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
    prepare_joint(joint.graph)
    return min_cut_rematerialization_partition(joint, *args, **kwargs)


def backend(
    module: fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="hgc")` calls. `options` has the members of Options."""
    compiler = functools.partial(compile_graph, options=Options(**(options or {})))
    with substituting(module):
        compiled: Callable[..., Any] = aot_autograd(
            fw_compiler=compiler,
            decompositions=get_decompositions(RECOMPUTED_THROUGH),
            partition_fn=split_forward_and_backward,
            keep_inference_input_mutations=True,
        )(module, examples)
    return compiled
