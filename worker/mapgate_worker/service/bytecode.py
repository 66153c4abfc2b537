"""Has the libraries compiled once, where the installer did not. The sandbox can't write bytecode, and starts slowly."""

import importlib
import importlib.util
import os
import pkgutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import mapgate_worker
from mapgate_worker.config.platform import minimal_environment

_IMPORTED_ON_DEMAND = ("scipy.spatial", "scipy.ndimage", "contextily")
_PACKAGE = Path(mapgate_worker.__file__).parent
_LAST_MODULE = _PACKAGE / "tools" / "within_distance.py"


def compile_in_background() -> None:
    """Call it before the sandbox begins. The process gets no secret and no input, and ends in a few seconds."""
    compiled = Path(importlib.util.cache_from_source(str(_LAST_MODULE))).exists()
    if not (compiled or sys.dont_write_bytecode) and os.access(_LAST_MODULE.parent, os.W_OK):
        none, env = subprocess.DEVNULL, minimal_environment()
        subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=none, stdout=none, stderr=none, env=env)


def _import_everything() -> None:
    if hasattr(os, "nice"):
        os.nice(19)
    own = (module.name for module in pkgutil.walk_packages([str(_PACKAGE)], "mapgate_worker."))
    for name in (*_IMPORTED_ON_DEMAND, *(name for name in own if not name.endswith("__main__"))):
        with suppress(ImportError):  # an extra that is not installed
            importlib.import_module(name)


if __name__ == "__main__":
    _import_everything()
