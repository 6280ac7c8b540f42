"""A Hugging Face checkpoint, read a tensor at a time."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors
import torch
import transformers
from transformers import core_model_loading as loading
from transformers.conversion_mapping import get_model_conversion_mapping

from ..errors import Error

SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"


def shard_names(folder: Path) -> list[str]:
    if (folder / SINGLE).is_file() or not (folder / INDEX).is_file():
        return [SINGLE]
    try:
        names = sorted({*json.loads((folder / INDEX).read_bytes())["weight_map"].values()})
        if any(Path(name).is_absolute() or ".." in Path(name).parts for name in names):
            raise Error(f"{folder / INDEX} names a shard outside its folder")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Error(f"{folder / INDEX} is no index of shards: {error!r}") from error
    return names


def folder_of(model: str | Path) -> Path:
    """A name is downloaded into Hugging Face's cache: its configuration and its weights alone."""
    if Path(model).is_dir():
        return Path(model).absolute()
    try:
        wanted = ["config.json", "generation_config.json", SINGLE, INDEX]
        folder = Path(huggingface_hub.snapshot_download(str(model), allow_patterns=wanted))
        if not all((folder / name).is_file() for name in shard_names(folder)):
            huggingface_hub.snapshot_download(
                str(model), revision=folder.name, allow_patterns=shard_names(folder)
            )
    except (OSError, ValueError) as error:
        raise Error(f"{model} is no folder, and Hugging Face does not give it: {error}") from error
    return folder


def config_in(folder: Path) -> Any:
    if not (folder / "config.json").is_file():
        raise Error(f"{folder} has no config.json")
    try:
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise Error(f"transformers cannot read {folder / 'config.json'}: {error}") from error


@dataclass(frozen=True)
class Stored:
    """Where a tensor lies. `dtype` is safetensors' name."""

    key: str
    path: Path
    shape: tuple[int, ...]
    dtype: str

    def read(self) -> torch.Tensor:
        """The file is mapped anew each time, so that its pages go when the tensor does."""
        with safetensors.safe_open(self.path, "pt") as file:
            tensor: torch.Tensor = file.get_tensor(self.key)
        return tensor


def tensors_in(path: Path) -> dict[str, Stored]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            parts = {key: file.get_slice(key) for key in file.keys()}  # noqa: SIM118
            return {k: Stored(k, path, (*p.get_shape(),), p.get_dtype()) for k, p in parts.items()}
    except (OSError, safetensors.SafetensorError) as error:
        raise Error(f"cannot read {path}: {error}; need weights as safetensors") from error


def by_numbers(key: str) -> list[int]:
    return [*map(int, re.findall(r"\d+", key))]


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder, self.config = folder, config_in(folder)
        self.tensors: dict[str, Stored] = {}
        for name in shard_names(folder):
            self.tensors |= tensors_in(folder / name)
        self.keys: dict[str, str] = {}  # by the name in the model
        # For a tensor of experts that is saved apart: for each projection in it, each expert's key.
        self.expert_keys: dict[str, list[list[str]]] = {}

    def match(self, model: Any) -> None:
        """Finds the model's tensors by transformers' own rules. GPTQ's and AWQ's matrices go by the
        key that they had before they were packed."""
        rules, state = get_model_conversion_mapping(model), model.state_dict()
        renamings = [rule for rule in rules if isinstance(rule, loading.WeightRenaming)]
        converters = [rule for rule in rules if isinstance(rule, loading.WeightConverter)]
        patterns = [pattern for rule in converters for pattern in rule.source_patterns]
        apart: dict[str, dict[int, list[str]]] = {}
        plain = (re.sub(r"\.qweight$", ".weight", key) for key in self.tensors)
        for key in sorted(plain, key=by_numbers):
            name, pattern = loading.rename_source_key(
                key, renamings, converters, model.base_model_prefix, state
            )
            if name not in state and key in state:
                name, pattern = key, None
            if pattern is None:
                self.keys[name] = key
            elif "*" in pattern:
                apart.setdefault(name, {}).setdefault(patterns.index(pattern), []).append(key)
        self.expert_keys = {name: [keys[i] for i in sorted(keys)] for name, keys in apart.items()}

    def key_of(self, *names: str) -> str:
        """Of the first of these that it has."""
        for name in names:
            if name in self.keys:
                return self.keys[name]
        raise Error(f"{self.folder} lacks {names[0]}, or has it in a form that hgc cannot read")

    def need(self, key: str, *shape: int) -> Stored:
        if (found := self.tensors.get(key)) is None:
            raise Error(f"{self.folder} lacks {key}")
        if found.shape != shape:
            raise Error(f"{key} in {found.path} is {[*found.shape]}; need {[*shape]}")
        return found
