"""Each node as one would write it in PyTorch. A function returns its results by role."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from graph_file import Graph, Node

aten = torch.ops.aten
Tensors = dict[str, Tensor]


@dataclass
class Call:
    """A node, and the values computed so far."""

    graph: Graph
    node: Node
    values: Tensors

    def __getitem__(self, role: str) -> Any:
        given = self.node.keys[role]
        return self.values[given] if isinstance(given, str) else given

    def get(self, role: str, otherwise: Any = None) -> Any:
        return self[role] if role in self.node.keys else otherwise

    def option(self, key: str, otherwise: Any = None) -> Any:
        return self.node.keys.get(key, otherwise)

    def dims(self, role: str) -> tuple[int, ...]:
        return self.graph.dims(self.node.keys[role])

    def padding(self) -> Any:
        return self.option("padding", self.option("pre_padding", [0, 0]))


POINTWISE: dict[str, Callable[..., Tensor]] = {
    "identity": lambda x: x,
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "abs": torch.abs,
    "exp": torch.exp,
    "cos": torch.cos,
    "mish": F.mish,
    "soft_sign": F.softsign,
    "relu_fwd": torch.relu,
    "sigmoid_fwd": torch.sigmoid,
    "tanh_fwd": torch.tanh,
    "swish_fwd": F.silu,
    "gelu_fwd": F.gelu,
    "gelu_approx_tanh_fwd": lambda x: F.gelu(x, approximate="tanh"),
}


def pointwise(n: Call) -> Tensors:
    operands = [n[role] for role in ("in_0", "in_1") if role in n.node.keys]
    return {"out_0": POINTWISE[n.node.kind](*operands)}


def matmul(n: Call) -> Tensors:
    bias = n.get("bias")
    return {"c": n["a"] @ n["b"] if bias is None else torch.addmm(bias.flatten(), n["a"], n["b"])}


def geometry(n: Call, x: Tensor, w: Tensor) -> tuple[Any, Any, Any, int]:
    stride, dilation = n.option("stride", [1, 1]), n.option("dilation", [1, 1])
    return stride, n.padding(), dilation, x.shape[1] // w.shape[1]


def conv(n: Call) -> Tensors:
    return {"y": F.conv2d(n["x"], n["w"], None, *geometry(n, n["x"], n["w"]))}


def like_output(n: Call, role: str, like: Tensor) -> Tensor:
    """Stands for a tensor of which only the shape and layout are read."""
    declared = n.graph.outputs[n.node.keys[role]]
    return like.new_empty_strided(declared.dims, declared.strides)


def conv_bwd(n: Call) -> Tensors:
    data = n.node.kind == "conv_dgrad"
    x = like_output(n, "dx", n["dy"]) if data else n["x"]
    w = n["w"] if data else like_output(n, "dw", n["dy"])
    stride, padding, dilation, groups = geometry(n, x, w)
    dx, dw, _ = aten.convolution_backward(
        n["dy"],
        x,
        w,
        None,
        stride,
        padding,
        dilation,
        False,
        [0, 0],
        groups,
        [data, not data, False],
    )
    return {"dx": dx} if data else {"dw": dw}


def batchnorm(n: Call) -> Tensors:
    scale, bias = n["scale"].flatten(), n["bias"].flatten()
    on_cudnn = n["x"].is_cuda and not torch.compiler.is_compiling()  # as in F.batch_norm
    function = aten.cudnn_batch_norm if on_cudnn else aten.native_batch_norm
    results = function(n["x"], scale, bias, None, None, True, 0.1, n["epsilon"])[:3]
    return dict(zip(("y", "mean", "inv_variance"), results, strict=True))


def batchnorm_bwd(n: Call) -> Tensors:
    scale, mean, inverse = (n[role].flatten() for role in ("scale", "mean", "inv_variance"))
    results = aten.native_batch_norm_backward(
        n["dy"], n["x"], scale, None, None, mean, inverse, True, 1e-5, [True] * 3
    )
    return dict(zip(("dx", "dscale", "dbias"), results, strict=True))


def layernorm(n: Call) -> Tensors:
    scale, bias = n["scale"].flatten(), n["bias"].flatten()
    return {"y": F.layer_norm(n["x"], scale.shape, scale, bias, n["epsilon"])}


def layernorm_bwd(n: Call) -> Tensors:
    scale = n["scale"].flatten()
    results = aten.native_layer_norm_backward(
        n["dy"], n["x"], scale.shape, n["mean"], n["inv_variance"], scale, scale, [True] * 3
    )
    return dict(zip(("dx", "dscale", "dbias"), results, strict=True))


def rmsnorm(n: Call) -> Tensors:
    scale = n["scale"].flatten()
    return {"y": F.rms_norm(n["x"], scale.shape, scale, n["epsilon"])}


def softmax(n: Call) -> Tensors:
    return {"s": torch.softmax(n["p"], -1)}


def reduction(n: Call) -> Tensors:
    axes = [axis for axis, size in enumerate(n.dims("out")) if size < n["in"].shape[axis]]
    wide = n.graph.outputs[n.option("out")].data_type == "float" and n["in"].itemsize < 4
    function = {"add": torch.sum, "avg": torch.mean}[n.option("mode")]
    return {"out": function(n["in"], axes, keepdim=True, dtype=torch.float32 if wide else None)}


def is_fractional(n: Call) -> bool:
    return any(isinstance(s, list) and Fraction(*s).denominator > 1 for s in n.option("stride"))


def resampled(n: Call, x: Tensor, size: tuple[int, ...]) -> Tensor:
    """Fractional strides must be the ones that PyTorch derives from the sizes."""
    mode, rank = n.option("resample_mode"), len(size)
    result: Tensor
    if mode in ("bilinear", "nearest"):
        linear = ("linear", "bilinear", "trilinear")[rank - 1]
        result = F.interpolate(x, size, mode=linear if mode == "bilinear" else "nearest-exact")
    elif is_fractional(n):
        result = getattr(F, f"adaptive_{mode[:3]}_pool{rank}d")(x, size)
    else:
        counts = {} if mode == "maxpool" else {"count_include_pad": "include" in mode}
        pool = getattr(F, f"{mode[:3]}_pool{rank}d")
        result = pool(x, n.option("window"), n.option("stride"), n.padding(), **counts)
    return result


def resample(n: Call) -> Tensors:
    if "index" not in n.node.keys:
        return {"y": resampled(n, n["x"], n.dims("y")[2:])}
    window, stride = n.option("window"), n.option("stride")
    y, index = F.max_pool2d(n["x"], window, stride, n.padding(), return_indices=True)
    return {"y": y, "index": index}


def resample_bwd(n: Call) -> Tensors:
    dy, dx = n["dy"], like_output(n, "dx", n["dy"])
    if "index" in n.node.keys:
        shape = n.option("window"), n.option("stride"), n.padding(), [1, 1], False
        return {"dx": aten.max_pool2d_with_indices_backward(dy, dx, *shape, n["index"].long())}
    x = dx.zero_().requires_grad_()
    return {"dx": torch.autograd.grad(resampled(n, x, dy.shape[2:]), x, dy)[0]}


def contraction(n: Call) -> Tensors:
    a, b, c = (
        POINTWISE[n.option(f"op_{role}", "identity")](n[role]) if role in n.node.keys else None
        for role in "abc"
    )
    assert a is not None
    equation, reduce = n.option("equation"), n.option("reduce", "add")
    if reduce != "add":
        labels, kept = equation.split("->")
        gone = "".join(label for label in labels if label not in kept)
        ordered = torch.einsum(f"{labels}->{kept}{gone}", a).flatten(len(kept))
        d = getattr(torch, {"max": "amax", "min": "amin", "mul": "prod"}[reduce])(ordered, -1)
    else:
        d = torch.einsum(equation, a) if b is None else torch.einsum(equation, a, b)
    if "alpha" in n.node.keys:
        d = n["alpha"] * d
    return {"d": d if c is None else d + n.get("beta", 1) * c}


def attend(n: Call, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(
        q,
        k,
        v,
        attn_mask=n.get("attn_mask"),
        is_causal=n.option("causal_mask", False),
        scale=n.option("attn_scale_value"),
        enable_gqa=q.shape[1] != k.shape[1],
    )


def sdpa(n: Call) -> Tensors:
    return {"o": attend(n, n["q"], n["k"], n["v"])}


def reshape(n: Call) -> Tensors:
    return {"y": n["x"].reshape(n.option("dim"))}


def transpose(n: Call) -> Tensors:
    return {"y": n["x"].permute(n.option("permutation"))}


def sliced(n: Call) -> Tensors:
    ranges = zip(n.option("slices"), n.option("slice_strides"), strict=True)
    return {"y": n["x"][tuple(slice(begin, end, step) for (begin, end), step in ranges)]}


def concatenate(n: Call) -> Tensors:
    return {"y": torch.cat([n.values[name] for name in n.option("inputs")], n.option("axis"))}


def gather(n: Call) -> Tensors:
    return {"y": n["x"][(slice(None),) * n.option("axis", 0) + (n["indices"].long(),)]}


def scan(n: Call) -> Tensors:
    return {"y": n["x"].cumsum(n.option("axis", -1))}


def sort(n: Call) -> Tensors:
    axis, descending = n.option("axis", -1), n.option("descending", False)
    if "count" in n.node.keys:
        y, index = n["x"].topk(n.option("count"), axis, largest=descending)
    else:
        y, index = n["x"].sort(dim=axis, descending=descending, stable=True)
    return {"y": y, "index": index}


def rope(n: Call) -> Tensors:
    x, angles = n["x"], n["freqs"]
    width = angles.shape[-1]
    start = n.option("rope_offset_ext", x.shape[-1] - width)
    before, u, after = x.split([start, width, x.shape[-1] - start - width], -1)
    low, high = u.chunk(2, -1)
    turned = u * angles.cos() + torch.cat([-high, low], -1) * angles.sin()
    return {"y": torch.cat([before, turned, after], -1) * n.option("output_scale", 1)}


def soft_cap(n: Call) -> Tensors:
    """The custom node of examples/custom_op."""
    x, (cap,) = (n.values[n.option("inputs")[0]], struct.unpack("<f", bytes(n.option("data"))))
    length = x.norm(dim=-1, keepdim=True)
    return {"outputs": x * torch.tanh(length / cap) * cap / length}


OPERATORS: dict[str, Callable[[Call], Tensors]] = {
    **dict.fromkeys(POINTWISE, pointwise),
    "matmul": matmul,
    "conv": conv,
    "conv_dgrad": conv_bwd,
    "conv_wgrad": conv_bwd,
    "batchnorm": batchnorm,
    "batchnorm_bwd": batchnorm_bwd,
    "layernorm": layernorm,
    "layernorm_bwd": layernorm_bwd,
    "rmsnorm": rmsnorm,
    "softmax": softmax,
    "reduction": reduction,
    "resample": resample,
    "resample_bwd": resample_bwd,
    "contraction": contraction,
    "sdpa": sdpa,
    "reshape": reshape,
    "transpose": transpose,
    "slice": sliced,
    "concatenate": concatenate,
    "gather": gather,
    "scan": scan,
    "sort": sort,
    "rope": rope,
    "custom": soft_cap,
}


def laid_out(value: Tensor, dims: tuple[int, ...], strides: tuple[int, ...]) -> Tensor:
    """Copies only if PyTorch chose another dimension order than the graph asks for."""
    order = sorted(range(len(dims)), key=lambda axis: -strides[axis])
    back = [order.index(axis) for axis in range(len(dims))]
    return value.reshape(dims).permute(order).contiguous().permute(back)


def evaluate(graph: Graph, inputs: Tensors) -> Tensors:
    values = dict(inputs)
    for node in graph.nodes:
        results = OPERATORS[node.kind](Call(graph, node, values))
        for role, name in node.results().items():
            values[name] = results[role]
    return {name: laid_out(values[name], t.dims, t.strides) for name, t in graph.outputs.items()}
