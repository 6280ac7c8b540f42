"""What `python -m hgc generate` and `python -m hgc build` do."""

import itertools
import os
import sys
import time
import warnings
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..compiling import default_archs, present_archs
from ..errors import Error, LoaderError
from . import building, text
from .checkpoint import config_in, folder_of
from .exporting import context_of, limit_of
from .running import Generator, Sampling, check_room
from .settings import Settings

# The simulator's time goes into exchanges between lanes, which few threads with much work avoid.
FOR_SIMULATOR = ["--compute-units=2", "--schedule=loads=64"]


def say(message: str) -> None:
    print(f"hgc: {message}", file=sys.stderr, flush=True)


def settings_of(given: Namespace) -> Settings:
    if given.group_size is not None and not (given.quantize or "").startswith("int"):
        raise Error("--group-size goes with --quantize int8, int4 or int4-symmetric")
    size = Settings.group_size if given.group_size is None else given.group_size
    return Settings(given.context, given.dtype, given.quantize, size)


def build(given: Namespace) -> None:
    output, settings = Path(given.output), settings_of(given)
    if output.is_dir() or not output.absolute().parent.is_dir():
        raise Error(f"cannot write {output}: need a file in a folder that exists")
    archs = [name for names in given.arch or () for name in names.split(",")]
    if not (archs or os.environ.get("HGC_ARCH")):
        raise Error("build needs --arch, such as gfx942 or native")
    folder = folder_of(given.model)
    if output.exists() and any(output.samefile(path) for path in folder.iterdir() if path.exists()):
        if output.suffix != ".hgc":
            raise Error(f"{output} is part of the checkpoint")
    building.build(folder, output, settings, arch=archs, progress=say)
    say(f"wrote {output}, {output.stat().st_size / 1e6:,.0f} MB")


def generator_for(given: Namespace, folder: Path, prompt: int) -> Generator:
    settings = settings_of(given)
    if given.file:
        if settings != Settings():
            raise Error("a --file has its context, type and quantisation already")
        return Generator(given.file, given.device)
    config = config_in(folder)
    context = context_of(config, settings)
    while not settings.context and context < prompt + given.tokens - 1:
        if context == (context := min(2 * context, limit_of(config) or 2**24)):
            break
    check_room(prompt, given.tokens, context)
    has_gpu = given.device != "sim" and present_archs()
    if given.device == "gpu" and not has_gpu:
        raise Error("there is no GPU that hgc knows")
    # On a CPU 16 bits save nothing.
    dtype = settings.dtype or (None if has_gpu else "float32")
    settings, archs = replace(settings, context=context, dtype=dtype), default_archs(given.device)
    options = [] if has_gpu else [*FOR_SIMULATOR, f"--dim=length=1:{context}:{min(context, 8)}"]
    warnings.filterwarnings("ignore", ".*--schedule sets")  # a tiny model has no such kernel
    built = partial(
        building.cached, given.model, settings, arch=archs, options=options, progress=say
    )
    path = built()
    say(f"loading {path}")
    try:
        return Generator(path, given.device)
    except LoaderError as error:
        if error.status != "HGC_BAD_FILE":
            raise
    say("it is damaged, and is built again")
    path.unlink()
    return Generator(built(), given.device)


def generate(given: Namespace) -> None:
    samples = any(value is not None for value in (given.top_k, given.top_p, given.seed))
    sampling = Sampling(
        float(samples) if given.temperature is None else given.temperature,
        given.top_k or 0,
        1 if given.top_p is None else given.top_p,
        given.seed or 0,
    )
    folder = folder_of(given.model)
    ends = text.end_tokens(folder, config_in(folder))
    tokenizer = text.tokenizer_of(given.model)
    prompt = text.encode(tokenizer, given.prompt, given.chat)
    generator = generator_for(given, folder, len(prompt))
    tokens, times = generator.tokens(prompt, given.tokens, sampling), []

    def goes_on(token: int) -> bool:
        times.append(time.perf_counter())
        return token not in ends

    model = generator.model
    say(f"running on {'the simulator of ' * model.is_simulated}{model.arch}")
    print(given.prompt, end="\n" * given.chat, flush=True)
    for piece in text.pieces(tokenizer, prompt, itertools.takewhile(goes_on, tokens)):
        print(piece, end="", flush=True)
    print(flush=True)
    if len(times) > 1 and not model.is_simulated:
        say(f"{(len(times) - 1) / (times[-1] - times[0]):.0f} tokens a second")
