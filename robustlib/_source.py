"""How Numba's cache and a sweep's store know that what they kept was made by today's source."""

import hashlib
import re
import uuid
from pathlib import Path

ON_IMPORT = {file: file.read_bytes() for file in sorted(Path(__file__).parent.glob("**/[_a-z]*.py"))}
PROCESS = uuid.uuid4().hex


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
