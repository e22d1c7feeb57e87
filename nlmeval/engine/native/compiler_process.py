"""The program that `compiler` starts. It is the only one that imports numba and the kernels.

Each line of input names a module and a function, and is answered by one line of machine code in hexadecimal.
An error ends the program with its traceback.
"""

import gc
import importlib
import sys

from nlmeval.engine.native import machine

REPLY = "machine code: "  # tells an answer from anything else that gets printed


def serve() -> None:
    """Compile kernels until the input closes."""
    gc.disable()  # numba makes millions of objects and keeps most, and this process is short-lived
    from nlmeval.engine.native.lanes import entry_point

    for request in sys.stdin:
        module, function = request.split()
        linked = entry_point(getattr(importlib.import_module(module), function))
        code = machine.object_file(linked, (machine.ENTRY,))
        print(f"\n{REPLY}{code.hex()}", flush=True)


if __name__ == "__main__":
    serve()
