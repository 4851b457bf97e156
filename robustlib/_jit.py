"""How the inner loops are compiled. This is the only module that touches Numba's internals.

tests/training/test_compiled.py checks each thing that we rely on, so a release of Numba that changes one fails there.
"""

import copy
import ctypes
import gc
import hashlib
import pickle
import sys
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import caching, codegen, compiler, serialize
from numba.core.cgutils import pack_array, raw_memcpy, unpack_tuple
from numba.core.typing.templates import infer_global
from numba.extending import intrinsic

from ._source import EDITS, fingerprint

F = TypeVar("F", bound=Callable[..., Any])

config: Any = numba.config
_parts: list = []  # Numba holds them only weakly

# Our loops allocate nothing, so they do without reference counts, which would cost more than the arithmetic.
OPTIONS: dict = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
PART_OPTIONS: dict = OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
# A function that a reader has edited may allocate, as even q.min() does, and a slip in it must be an IndexError.
EDITED_OPTIONS: dict = PART_OPTIONS | {"_nrt": True, "boundscheck": True}

if config.DISABLE_JIT:  # the random numbers wrap around on purpose, of which Python would warn
    warnings.filterwarnings("ignore", "overflow encountered in scalar", module="robustlib")


class _Cache(caching.FunctionCache):
    """Machine code on disk. Whatever goes wrong with it costs a compilation, and nothing else.

    Numba's own cache would miss an edit to a callee in another file, and serve old code after a failed write.
    """

    stamp: tuple = ()  # all that the code depends on

    def _file(self, signature: Any, generator: Any) -> Path:
        name = hashlib.sha256(repr(self._index_key(signature, generator)).encode()).hexdigest()[:24]
        return Path(self.cache_path, f"{self._py_func.__name__}.{name}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(OSError, zlib.error):  # missing, cut short, or its checksum fails
            stamp, code = pickle.loads(zlib.decompress(self._file(signature, context.codegen()).read_bytes()))
            if stamp == self.stamp:
                return self._impl.rebuild(context, pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        entry = self.stamp, serialize.dumps(self._impl.reduce(result))
        with suppress(OSError):
            self._file(signature, result.codegen).write_bytes(zlib.compress(pickle.dumps(entry), 1))


class _Part(codegen.JITCodeLibrary):
    """Code that is only ever a part of a kernel, and is optimised there, once the kernel's constants are known."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _KernelCompiler(compiler.Compiler):
    """Pauses the garbage collector, which would take an eighth of the time."""

    def compile_extra(self, function: Any) -> Any:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class _PartCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Part(self.state.targetctx.codegen(), function.__name__)
        return super().compile_extra(function)


# LLVM's options, each with its default and with its value for the learning loop. That unrolls every short loop, however
# deeply they nest, and no other. It leaves the loops over trials to the vectoriser, one vector at a time.
_TUNING = {
    "unroll-threshold-aggressive": (300, 5000),
    "unroll-full-max-count": (2**32 - 1, 12),
    "unroll-max-count": (2**32 - 1, 1),
    "force-vector-interleave": (0, 1),
}


class _LoopCompiler(_KernelCompiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.flags.noalias = True
        _tune(True)
        try:
            return super().compile_extra(function)
        finally:
            _tune(False)


def _tune(on: bool) -> None:
    for option, values in _TUNING.items():
        binding.set_option("", f"-{option}={values[on]}")


def inline(function: F) -> F:
    """Let kernels use a function, at no cost for the call. From Python it stays an ordinary function."""
    if not config.DISABLE_JIT:
        edited = ".method." in function.__module__ and f"def {function.__name__}(" in EDITS
        options = EDITED_OPTIONS if edited else PART_OPTIONS
        part = numba.njit(function, pipeline_class=_PartCompiler, **options)
        infer_global(function, numba.typeof(part))
        _parts.append(part)
    return function


def kernel(function: F, *hooks: Any) -> F:
    """Compile a loop that Python calls. It releases the GIL, and its machine code is kept on disk.

    The learning loop names its `hooks`, which its module does not import. No two of its arrays may share memory.
    """
    if config.DISABLE_JIT:
        return function
    pipeline = _LoopCompiler if hooks else _KernelCompiler
    dispatcher: Any = numba.njit(function, nogil=True, pipeline_class=pipeline, **OPTIONS)
    with suppress(RuntimeError):  # there is no folder to write in
        dispatcher._cache = _Cache(function)
        files = [each.__code__.co_filename for each in (function, *hooks)]
        dispatcher._cache.stamp = fingerprint(*files), EDITS, numba.__version__, config.BOUNDSCHECK, sys.version
    return dispatcher


def c_function(pointers: int) -> Any:
    """The ctypes type of what `call` calls."""
    return ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * pointers)


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _primitive(in_python: Any) -> Callable[[Any], Any]:
    """Declare an operation by the machine code that it emits, and by what does the same under NUMBA_DISABLE_JIT."""
    return lambda definition: in_python if config.DISABLE_JIT else intrinsic(definition)


def _views(context: Any, builder: Any, kinds: Any, arrays: Any) -> list[Any]:
    """The records (data, shape, strides) of a tuple of arrays."""
    return [
        context.make_array(kind)(context, builder, each) for kind, each in zip(kinds, unpack_tuple(builder, arrays))
    ]


@_primitive(np.broadcast_to)
def broadcast(typing: Any, array: Any, shape: Any) -> Any:
    """A view in which each axis of length 1 is repeated to fit `shape`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        axes = zip(unpack_tuple(builder, view.shape), unpack_tuple(builder, view.strides))
        strides = [builder.select(builder.icmp_signed("==", n, n.type(1)), n.type(0), stride) for n, stride in axes]
        view.shape = arguments[1]
        view.strides = pack_array(builder, strides)
        return view._getvalue()

    return array.copy(layout="A")(array, shape), emit


@_primitive(lambda condition, yes, no: yes if condition else no)
def select(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no`, without the jump that a processor would guess wrong when the condition is random."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return no(numba.boolean, no, no), emit


@_primitive(lambda: None)
def seldom(typing: Any) -> Any:
    """Keep this branch a jump. Nor will the loop around it become vector instructions, whose gathers are slow."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return numba.void(), emit


@_primitive(lambda like, known: known)
def constant(typing: Any, like: Any, known: Any) -> Any:
    """`known`, whose arrays the compiler can read, with the type of `like`, so that no callee is compiled again."""
    return like(like, known), lambda context, builder, signature, arguments: arguments[1]


@_primitive(copy.deepcopy)
def on_stack(typing: Any, arrays: Any) -> Any:
    """A copy of a named tuple of constant arrays, on the stack, where nothing else can touch it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        views = _views(context, builder, arrays, arguments[0])
        for view in views:
            room = builder.alloca(view.data.type.pointee, view.nitems)
            room.align = 64  # so that no vector straddles two cache lines
            raw_memcpy(builder, room, view.data, view.nitems, view.itemsize)
            view.data = room
        return context.make_tuple(builder, arrays, [view._getvalue() for view in views])

    return arrays.from_types([each.copy(readonly=False) for each in arrays], arrays.instance_class)(arrays), emit


def _copy_in_python(into: Any, out_of: Any, n: int) -> None:
    for target, source in zip(into, out_of):
        target.flat[:n] = source.flat[:n]


@_primitive(_copy_in_python)
def copy_arrays(typing: Any, into: Any, out_of: Any, n: Any) -> Any:
    """Copy the first n entries of each array in a tuple."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for target, source in zip(*(_views(context, builder, into, each) for each in arguments[:2])):
            raw_memcpy(builder, target.data, source.data, arguments[2], target.itemsize)

    return numba.void(into, out_of, n), emit


@_primitive(lambda address, arrays: c_function(len(arrays))(address)(*(each.ctypes.data for each in arrays)))
def call(typing: Any, address: Any, arrays: Any) -> Any:
    """Call the C function at `address` on pointers to these arrays, so that a new rule needs no new loop."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = [view.data for view in _views(context, builder, arrays, arguments[1])]
        kind = ir.FunctionType(ir.DoubleType(), [each.type for each in pointers])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), pointers)

    return numba.float64(numba.intp, arrays), emit


@_primitive(lambda *_: None)
def assume(typing: Any, values: Any, constants: Any) -> Any:
    """Promise the compiler that two tuples of integers are equal. It then unrolls loops and drops dead branches."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for value, known in zip(*(unpack_tuple(builder, each) for each in arguments)):
            builder.assume(builder.icmp_signed("==", value, known))

    return numba.void(values, constants), emit
