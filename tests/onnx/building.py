"""Small models, from ONNX's text syntax or from one node."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

RUNTIME = "com.microsoft"


def reals(*shape, dtype=np.float32):
    return np.random.standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int64):
    return np.random.randint(low, high, shape).astype(dtype)


def parsed(text, opset=18, **weights):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "{RUNTIME}": 1, "local": 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()
    )
    return model


class Known:
    """An operand that is an initializer."""

    def __init__(self, values, dtype=None):
        self.array = np.asarray(values, dtype)


def one_node(operator, *operands, results=1, opset=21, **attributes):
    """The model and its inputs. `results` is a count, or a list with "" for those unused."""
    domain, _, operator = operator.rpartition(".")
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    feeds = {name: x for name, x in zip(names, operands) if isinstance(x, np.ndarray)}
    outputs = [f"y{i}" for i in range(results)] if isinstance(results, int) else results
    graph = helper.make_graph(
        [helper.make_node(operator, names, outputs, domain=domain, **attributes)],
        operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in outputs if name],
        [
            numpy_helper.from_array(x.array, n)
            for n, x in zip(names, operands)
            if isinstance(x, Known)
        ],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(RUNTIME, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds
