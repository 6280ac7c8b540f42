"""The hgc command, as pip installs it."""

import os
import sys

from .native import path_of


def main() -> None:
    os.execv(path_of("hgc"), ["hgc", *sys.argv[1:]])


if __name__ == "__main__":
    main()
