"""Between text and token ids, by a model's own tokenizer."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import transformers

from ..errors import Error

INCOMPLETE = "\N{REPLACEMENT CHARACTER}"
LOOK_BACK = 8  # tokens of the prompt, by which a tokenizer knows that it is not at the start


def tokenizer_of(model: str) -> Any:
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(model, trust_remote_code=False)
    except (OSError, TypeError, ValueError) as error:
        raise Error(f"transformers cannot load a tokenizer from {model}: {error}") from error
    # Without its files, it has its special tokens alone.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise Error(f"{model} has no tokenizer")
    return tokenizer


def encode(tokenizer: Any, prompt: str, is_chat: bool) -> list[int]:
    """An empty prompt is the token that starts a text, if there is one."""
    try:
        prompt.encode()
    except UnicodeEncodeError as error:
        raise Error("the prompt is not UTF-8") from error
    if is_chat:
        if not tokenizer.chat_template:
            raise Error("the model has no chat template")
        turns = [{"role": "user", "content": prompt}]
        prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
    ids: list[int] = tokenizer(prompt, add_special_tokens=not is_chat, verbose=False).input_ids
    return ids or [token for token in [tokenizer.bos_token_id] if token is not None]


def end_tokens(folder: Path, config: Any) -> set[int]:
    if (folder / "generation_config.json").is_file():
        config = transformers.GenerationConfig.from_pretrained(folder)
    given = getattr(config, "eos_token_id", None)
    return set() if given is None else {given} if isinstance(given, int) else set(given)


def pieces(tokenizer: Any, prompt: Sequence[int], tokens: Iterable[int]) -> Iterator[str]:
    """The text that each token adds. A character may take several, and comes with its last."""

    def decoded(ids: list[int]) -> str:
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return str(tokenizer.decode(ids, **options))

    shown, waiting = [*prompt[-LOOK_BACK:]], []
    while len(shown) < len(prompt) and decoded(shown).startswith(INCOMPLETE):
        shown = [*prompt[-len(shown) - 1 :]]
    for token in tokens:
        waiting.append(token)
        added = decoded(shown + waiting)[len(decoded(shown)) :]
        if added and not added.endswith(INCOMPLETE):
            yield added
            shown, waiting = waiting, []
    yield decoded(shown + waiting)[len(decoded(shown)) :]
