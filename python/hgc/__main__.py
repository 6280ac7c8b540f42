"""The hgc command, as pip installs it: the compiler's commands, and two for language models."""

import argparse
import importlib
import os
import signal
import subprocess
import sys

from .errors import CompileError, Error, ToolchainError
from .native import path_of

LANGUAGE_COMMANDS = {
    "generate": "Continues a prompt with a Hugging Face language model.",
    "build": "Writes a Hugging Face language model as one .hgc file. It needs no GPU.",
}


def parser_of(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"hgc {command}", description=LANGUAGE_COMMANDS[command])
    add = parser.add_argument
    add("model", help="a Hugging Face name, or a folder")
    if command == "generate":
        add("prompt")
        add("--tokens", type=int, default=64, metavar="N", help="the most to add; by default 64")
        add("--device", choices=("auto", "gpu", "sim"), default="auto")
        add("--chat", action="store_true", help="take the prompt as a user's turn in a chat")
        add(
            "--temperature", type=float, help="by default 0, which is greedy; 1 with the next three"
        )
        add("--top-k", type=int, metavar="K", help="sample from the K likeliest tokens")
        add("--top-p", type=float, metavar="P", help="sample from the fewest that make up P")
        add("--seed", type=int, help="by default 0")
        add("--file", metavar="FILE.hgc", help="use this file from `build`, and not the cache")
    else:
        add("--arch", action="append", metavar="A,B", help="the chips, such as gfx942, or native")
        add("-o", "--output", required=True, metavar="FILE.hgc")
    add("--context", type=int, metavar="N", help="how many tokens the cache holds")
    add("--dtype", type=str.lower, help="float32, float16 or bfloat16")
    add("--quantize", type=str.lower, help="fp8, int8, int4, int4-symmetric or mxfp4")
    add("--group-size", type=int, metavar="N", help="integers that share a scale; by default 128")
    return parser


def run_language_command(command: str, arguments: list[str]) -> None:
    given = parser_of(command).parse_args(arguments)
    try:
        getattr(importlib.import_module("hgc.generation.commands"), command)(given)
    except ModuleNotFoundError as error:
        sys.exit(f"hgc: error: {command} needs {error.name}: pip install 'hgc[generation]'")
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except (Error, OSError) as error:
        is_worded = isinstance(error, CompileError | ToolchainError) and "error: " in str(error)
        sys.exit(str(error) if is_worded else f"hgc: error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def main() -> None:
    if sys.argv[1:] and sys.argv[1] in LANGUAGE_COMMANDS:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # drafts go
        return run_language_command(sys.argv[1], sys.argv[2:])
    if sys.argv[1:] in (["-h"], ["--help"], ["help"]):
        status = subprocess.run([path_of("hgc"), "--help"], check=False).returncode
        print(
            "\nlanguage models:",
            *(f"  {c:10} {text}" for c, text in LANGUAGE_COMMANDS.items()),
            sep="\n",
        )
        sys.exit(status)
    os.execv(path_of("hgc"), ["hgc", *sys.argv[1:]])


if __name__ == "__main__":
    main()
