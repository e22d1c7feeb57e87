"""Have numba only write each function's LLVM code, and link that once for a whole kernel.

Left to itself it links every function with all that it calls, and makes machine code of each that is never run here.
That would be two thirds of the time that the ODE solver takes to compile.
"""

from typing import Any

from numba.core import codegen


class _UnlinkedLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """One function's code, and the libraries that it calls."""

    def add_llvm_module(self, module: Any) -> None:
        self._final_module.link_in(module)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


def postpone_linking() -> None:
    """After this, nothing that numba compiles in this process can be called."""
    codegen.JITCPUCodegen._library_class = _UnlinkedLibrary
    codegen.JITCPUCodegen.set_env = lambda *_: None


def linked(library: Any) -> Any:
    """Return an LLVM module with a library's function, and all that it calls."""
    needed = [library]
    for each in needed:  # which grows
        needed += [called for called in dict.fromkeys(each._linking_libraries) if called not in needed]
    module = library._final_module.clone()
    for each in needed[1:]:
        module.link_in(each._final_module, preserve=True)
    return module
