"""Atomic access to int64 arrays, so that threads can hand over work without leaving a kernel."""

import platform
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hepmva.compute.jit import intrinsic, part
from hepmva.compute.simd import address

_SPINS_BEFORE_YIELDING = 4000


@intrinsic
def acquire(_: Any, array: Any, index: Any) -> Any:
    """Read a number, and see all that its writer did before `release`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(address(context, builder, signature, arguments), "acquire", 8)

    return types.int64(array, index), emit


@intrinsic
def release(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a number, after everything else that this thread has written."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = address(context, builder, signature, arguments)
        builder.store_atomic(arguments[2], target, "release", 8)

    return types.void(array, index, types.int64), emit


@intrinsic
def replace(_: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    """Write ``new`` if the number is still ``old``, and say whether it was."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target = address(context, builder, signature, arguments)
        outcome = builder.cmpxchg(target, arguments[2], arguments[3], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(array, index, types.int64, types.int64), emit


@part
def wait(n_spins: int) -> None:
    """Pass a moment in a polling loop. After a while, let other threads have the CPU."""
    if n_spins < _SPINS_BEFORE_YIELDING:
        _pause()
    else:
        _yield_cpu()


def _call(builder: Any, name: str, returns: Any) -> None:
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(returns, []), name)
    builder.call(function, [])


@intrinsic
def _pause(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if platform.machine() in ("x86_64", "AMD64"):
            _call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.void(), emit


@intrinsic
def _yield_cpu(_: Any) -> Any:
    name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
    return types.void(), lambda context, builder, *_: _call(builder, name, ir.IntType(32))
