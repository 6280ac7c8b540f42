"""transformers' own model, with stand-ins for its weights."""

import copy
from typing import Any

import torch
import transformers
from torch import nn
from transformers.pytorch_utils import Conv1D

from ..errors import Error
from .attention import IMPLEMENTATION, check_attention_only
from .matrices import Matrices, Matrix
from .products import Experts, Linear, is_experts

# A small error in one of these sends a token to another expert, and they are small.
ROUTERS = ("gate", "router", "shared_expert_gate")


def without_values(_module: nn.Module, _name: str, parameter: Any) -> nn.Parameter | None:
    if parameter is None or parameter.is_meta:
        return None
    return nn.Parameter(parameter.to("meta"), False)


def empty_model(config: Any, dtype: torch.dtype) -> Any:
    """Its buffers, such as rope's frequencies, have their values."""
    classes: Any = transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if type(config) not in classes:
        raise Error(f"a {config.model_type} model is no causal language model")
    if not classes[type(config)]._supports_attention_backend:
        raise Error(f"a {config.model_type} model does not use transformers' attention interface")
    with nn.modules.module.register_module_parameter_registration_hook(without_values):  # type: ignore[arg-type]
        model = transformers.AutoModelForCausalLM.from_config(
            copy.deepcopy(config), dtype=dtype, attn_implementation=IMPLEMENTATION
        )
    check_attention_only(model)
    return model.eval()


def skeleton(matrices: Matrices) -> Any:
    checkpoint = matrices.checkpoint
    model = empty_model(checkpoint.config, matrices.dtype)
    checkpoint.match(model)
    tensors, head = model.state_dict(keep_vars=True), model.get_output_embeddings()
    sharers: dict[int, list[str]] = {}
    for name, tensor in tensors.items():
        sharers.setdefault(id(tensor), []).append(name)

    def key_of(name: str) -> str:
        return checkpoint.key_of(name, *sharers[id(tensors[name])])

    def taken(name: str) -> nn.Parameter:
        stored = checkpoint.need(key_of(name), *tensors[name].shape)
        return matrices.weights.taken(stored, tensors[name].dtype)

    def linear(path: str, module: Any) -> Linear | None:
        name, is_transposed = f"{path}.weight", isinstance(module, Conv1D)
        shape = module.weight.shape[:: -1 if is_transposed else 1]
        is_quantized = matrices.settings.quantize and path.rpartition(".")[2] not in ROUTERS
        if is_quantized or key_of(name) not in checkpoint.tensors:
            source = matrices.source(key_of(name), shape[0], shape[1], is_transposed)
            matrix = matrices.matrix(path, shape, [source], module is head)
        elif module is head:
            matrix = Matrix([taken(name)], matrices.dtype)
        else:
            return None
        bias = None if module.bias is None else taken(f"{path}.bias")
        return Linear(matrix, bias, module is head)

    for path, module in [*model.named_modules()]:
        if type(module) in (nn.Linear, Conv1D) and (replacement := linear(path, module)):
            model.set_submodule(path, replacement)
            continue
        if is_experts(module):
            model.set_submodule(path, Experts(matrices, module, path))
        for slots in (module._parameters, module._buffers):
            for own in slots:
                if (name := f"{path}.{own}".lstrip(".")) in tensors:
                    slots[own] = taken(name)
    return model
