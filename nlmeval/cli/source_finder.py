"""Finding modules with one look at the disk. A command imports some nine hundred, and Python tries several places."""

import os
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

# The largest packages. None has a compiled module or a folder under the name of a source file, which would come first.
_PACKAGES = ("nlmeval.", "polars.", "numpy.", "pydantic.", "matplotlib.")


class SourceFinder:
    """For `sys.meta_path`. What it does not find is left to Python."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not (path and name.startswith(_PACKAGES)):
            return None
        file = f"{path[0]}{os.sep}{name.rpartition('.')[2]}.py"
        if not os.access(file, os.F_OK):
            return None
        spec = ModuleSpec(name, SourceFileLoader(name, file), origin=file)
        spec.has_location = True
        return spec
