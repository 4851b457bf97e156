"""Which source this is: for Numba's cache, for a sweep's store, and to tell a reader's method/ from ours."""

import hashlib
import re
import uuid
import zlib
from pathlib import Path

PACKAGE = Path(__file__).parent
ON_IMPORT = {file: file.read_bytes() for file in sorted(PACKAGE.glob("**/[_a-z]*.py"))}
PROCESS = uuid.uuid4().hex

# `make notebooks` records a checksum for each definition in the method that the chapters describe.
_method = b"".join(source for file, source in ON_IMPORT.items() if file.parent.name == "method")
_definitions = _method.replace(b"\r\n", b"\n").split(b"\n\n\n")
METHOD = {f"{zlib.crc32(source):08x}": source.decode() for source in _definitions}
_published = (PACKAGE / "defaults/method.txt").read_text().split()
EDITS = "".join(text for checksum, text in METHOD.items() if checksum not in _published)  # what a reader has changed


def fingerprint(*modules: str) -> str:
    """A hash of these files, and of all that they import at their top, directly or not. By default, of every file.

    After an edit a process may run old code or new, so it then shares its fingerprint with no other process.
    """
    files = [Path(module) for module in modules] or list(ON_IMPORT)
    sha = hashlib.sha256()
    for file in files:
        source = file.read_bytes()
        sha.update(source if source == ON_IMPORT.get(file) else PROCESS.encode())
        for dots, name in re.findall(r"\nfrom (\.+)([\w.]+) import", source.decode()):
            imported = file.parents[len(dots) - 1] / (name.replace(".", "/") + ".py")
            if imported in ON_IMPORT and imported not in files:
                files.append(imported)
    return sha.hexdigest()
