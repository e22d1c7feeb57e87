"""From LLVM assembly to machine code for this processor, and from machine code to addresses that can be called."""

from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

ENTRY = "entry"  # the name under which every kernel is exported

_OPTIMISATION = 2  # as in -O2
_RUNTIME_PREFIXES = ("numba_", "NRT_", "Py")  # functions of numba and Python, which loaded code cannot reach


class Processor(NamedTuple):
    """What machine code is compiled for, in LLVM's words."""

    triple: str
    name: str
    features: str


@cache
def processor() -> Processor:
    """Describe this machine's processor."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def assemble(assembly: str, exported: tuple[str, ...]) -> bytes:
    """Like `object_file`, for the text of a module."""
    return object_file(llvm.parse_assembly(assembly), exported)


def object_file(module: Any, exported: tuple[str, ...]) -> bytes:
    """Optimise an LLVM module, and return an object file that offers only the exported functions."""
    target = _target_machine()
    module.triple = target.triple
    module.data_layout = str(target.target_data)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name not in exported:
            symbol.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=_OPTIMISATION)
    tuning.loop_vectorization = False  # the vectors are explicit
    tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(target, tuning)
    passes.getModulePassManager().run(module, passes)
    for function in module.functions:
        if function.is_declaration and function.name.startswith(_RUNTIME_PREFIXES):
            raise TypeError(f"a kernel must not allocate or raise, but needs {function.name}")
    return bytes(target.emit_object(module))


def load(code: bytes) -> Any:
    """Load an object file. Its functions can be called for as long as the returned library is kept."""
    nothing = llvm.parse_assembly("")
    library = llvm.create_mcjit_compiler(nothing, llvm.Target.from_triple(processor().triple).create_target_machine())
    library.remove_module(nothing)  # the loader needs a module to start, and compiling it would take most of the time
    library.add_object_file(llvm.ObjectFileRef.from_data(code))
    library.finalize_object()
    return library


def _target_machine() -> Any:
    triple, name, features = processor()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu=name, features=features, opt=_OPTIMISATION, jit=True)
