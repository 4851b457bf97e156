"""Copy the chapters out of the installed package. A file that is already there is never replaced."""

import argparse
import shutil
import sys
from pathlib import Path

from .chapter import FOLDER


def copy_notebooks(folder: Path) -> None:
    """Copy the chapters and their files, where `folder` lacks them, and say what was done."""
    folder.mkdir(parents=True, exist_ok=True)
    copied = 0
    for ours in sorted(FOLDER.glob("[!.]*.*")):
        yours = folder / ours.name
        if not yours.exists():
            shutil.copyfile(ours, yours)
            copied += 1
        elif yours.read_bytes() != ours.read_bytes():
            print(f"Kept your {yours}, which differs from the package's. Move it away to get a fresh one.")
    print(f"Copied {copied} file(s) to {folder}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m robustlib", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="notebooks", help="default: notebooks")
    try:
        copy_notebooks(parser.parse_args().folder)
    except OSError as error:
        sys.exit(f"cannot copy the notebooks: {error}")
