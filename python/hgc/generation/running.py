"""Generating token ids from a language model's file."""

import ctypes
import math
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy
from numpy.typing import NDArray

from ..entry import Entry
from ..errors import Error
from ..handle import Buffer, Device, release_with
from ..memory import download, upload
from ..model import Place, load
from ..native import LaunchArgs, call, library
from ..state import State

ENTRIES = ["prefill", "decode", "sample"]


@dataclass(frozen=True)
class Sampling:
    """A temperature of 0 is greedy. A `top_k` of 0 and a `top_p` of 1 keep every token."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise Error(f"the temperature must be 0 or more, not {self.temperature}")
        if not 0 < self.top_p <= 1:
            raise Error(f"top-p must be above 0 and at most 1, not {self.top_p}")
        if not (0 <= self.top_k < 2**63 and 0 <= self.seed < 2**63):
            raise Error("top-k and the seed must be at least 0, and below 2^63")


def check_room(prompt: int, count: int, context: int) -> None:
    """The last token is never stored."""
    if not prompt:
        raise Error("the prompt has no tokens")
    if prompt > context:
        raise Error(f"the prompt has {prompt} tokens, and the context holds {context}")
    if not 0 <= count <= context - prompt + 1:
        room = f"room for {context - prompt + 1} tokens after the prompt's {prompt}"
        raise Error(f"a context of {context} has {room}, not for {count}")


def free(_owners: object, prepared: ctypes.c_void_p) -> None:
    library().hgc_prepared_free(prepared)


class Replay:
    """A prepared launch of an entry, on inputs that stay the same."""

    def __init__(self, entry: Entry, state: State, **inputs: float) -> None:
        self.handle, sizes = entry._handle, entry._shapes.at([])
        tensors = [*sizes.inputs, *sizes.outputs]
        buffers = [Buffer(self.handle, tensor.bytes) for tensor in tensors]
        for tensor, buffer in zip(sizes.inputs, buffers):
            upload(self.handle, buffer.address, tensor, numpy.array(inputs[tensor.name]))
        pairs = array("q", [n for t, b in zip(tensors, buffers) for n in (t.uid, b.address)])
        workspace = Buffer(self.handle, max(sizes.workspace, 1))
        args = LaunchArgs(ctypes.sizeof(LaunchArgs), pairs.buffer_info()[0], len(tensors))
        args.workspace, args.workspace_bytes = workspace.address, workspace.size
        args.state, self.prepared = state._address, ctypes.c_void_p()
        graph = ctypes.c_void_p(entry._graph)
        call(library().hgc_prepare, graph, ctypes.byref(args), ctypes.byref(self.prepared))
        release_with(self, free, (buffers, workspace, state), self.prepared)
        self.result = buffers[-1].address, tensors[-1]

    def queue(self) -> None:
        call(library().hgc_replay, self.prepared)

    def token(self) -> int:
        self.handle.check_faults()
        return int(download(self.handle, *self.result).item())


class Generator:
    """A loaded file, which generates one text at a time."""

    def __init__(self, path: Place, device: Device = "auto") -> None:
        self.model = load(path, device=device)
        if [*self.model.entries] != ENTRIES or "logits" not in self.model.state:
            raise Error(f"{path} is no language model from `python -m hgc build`")
        self.context = self.model["prefill"].symbols["length"].max
        self._decode = Replay(self.model["decode"], self.model.state)
        self._text = object()

    @property
    def logits(self) -> NDArray[Any]:
        """Those that the last token was chosen from."""
        return self.model.state["logits"]

    def tokens(
        self,
        prompt: Sequence[int],
        count: int,
        sampling: Sampling = Sampling(),  # noqa: B008
    ) -> Iterator[int]:
        """The next `count` tokens, each computed when it is asked for."""
        check_room(len(prompt), count, self.context)
        return self._tokens(numpy.array([prompt], numpy.int64), count, sampling)

    def _tokens(self, prompt: NDArray[Any], count: int, sampling: Sampling) -> Iterator[int]:
        state, self._text = self.model.state, (text := object())
        steps = [self._decode]
        if sampling.temperature:
            steps.append(Replay(self.model["sample"], state, **asdict(sampling)))
        state.reset()
        for index in range(count):
            if self._text is not text:
                raise Error("the generator has started another text")
            first = None if index else self.model["prefill"](tokens=prompt)["next"]
            due = steps if index else steps[1:]
            for step in due:
                step.queue()
            yield due[-1].token() if due else int(numpy.asarray(first).item())
