"""Compile once, then load machine code from a cache: importing numba would be half of a short run."""

import contextlib
import hashlib
import importlib
import os
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from nlmeval.base.files import replacing
from nlmeval.base.progress import note
from nlmeval.engine.native.frames import Routine

_PACKAGE = Path(__file__).parents[2]
_KERNEL_SOURCES = ("*/kernels/*.py", "engine/native/*.py", "*/layout.py", "data/dataset.py")
_CHECKSUM_BYTES = 32

_llvm_lock = threading.RLock()
_loaded: dict[str, Any] = {}


def cache_folder() -> Path:
    if folder := os.environ.get("NLMEVAL_CACHE"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "nlmeval")  # noqa: PTH111


def kernel(module: str, function: str) -> Routine:
    """The address of a kernel that takes one frame."""

    def compile_kernel() -> str:
        _announce_compilation()
        os.environ.setdefault("NUMBA_OPT", "0")  # the finished kernel is optimised here, once
        from nlmeval.engine.native.lanes import entry_point

        return entry_point(getattr(importlib.import_module(module), function))

    return routines(f"{module}.{function}", compile_kernel, ("entry",))[0]


def routines(identity: str, assembly: Callable[[], str], names: tuple[str, ...]) -> list[Routine]:
    """The addresses of named functions in LLVM assembly, which is only asked for if `identity` is not cached."""
    with _llvm_lock:
        if identity not in _loaded:
            code = cached(_toolchain() + identity, lambda: _machine_code(assembly(), names))
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _loaded[identity] = engine
        return [_loaded[identity].get_function_address(name) for name in names]


def cached(identity: str, build: Callable[[], bytes]) -> bytes:
    """A cache that is damaged or cannot be written only costs time."""
    path = cache_folder() / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.bin"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[_CHECKSUM_BYTES:]).digest() == stored[:_CHECKSUM_BYTES]:
            return stored[_CHECKSUM_BYTES:]
    code = build()
    with contextlib.suppress(OSError), replacing(path) as draft:
        draft.write_bytes(hashlib.sha256(code).digest() + code)
    return code


@cache
def _announce_compilation() -> None:
    note(f"compiling the engine; this takes some seconds, once, and is kept in {cache_folder()}")


@cache
def _toolchain() -> str:
    sources = sorted(path for pattern in _KERNEL_SOURCES for path in _PACKAGE.glob(pattern))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"{digest} {llvmlite.__version__} {llvm.get_process_triple()} {_processor()}"


@cache
def _processor() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _target_machine() -> Any:
    cpu, features = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=cpu, features=features, opt=2, jit=True)


def _machine_code(assembly: str, exported: tuple[str, ...]) -> bytes:
    machine, module = _target_machine(), llvm.parse_assembly(assembly)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name not in exported:
            symbol.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.loop_interleaving = False  # the vectors are explicit
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    for function in module.functions:
        if function.is_declaration and function.name.startswith(("numba_", "NRT_", "Py")):
            raise TypeError(f"a kernel must not allocate or raise, but needs {function.name}")
    return bytes(machine.emit_object(module))
