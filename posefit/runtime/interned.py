"""Arrays that kernels find by one number, so that a record of fixed size can refer to an array of any size.

The number, its *key*, is a hash of the contents. So it can be copied, compared and pickled as any value is, and
means the same in every process. A kernel finds the array for as long as some `Interned` holds it, and then nothing.
"""

import ctypes
import hashlib
import threading
import weakref
from typing import Any, Self

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from posefit.runtime.arrays import Floats
from posefit.runtime.compiled import routine
from posefit.runtime.interpreter import interprets

_BUCKETS, _WAYS = 1 << 14, 8
_SYMBOL = "posefit_interned_arrays"
_table = np.zeros((_BUCKETS, _WAYS, 2))  # a key and an address; a float holds either exactly
llvm.add_symbol(_SYMBOL, _table.ctypes.data)
_lock = threading.Lock()


class Interned:
    """A read-only copy of an array of floats. Equal arrays give one object."""

    key: float
    array: Floats

    def __new__(cls, array: Floats) -> Self:
        contents = np.asarray(array, float).tobytes()
        key = 1.0 + (int.from_bytes(hashlib.blake2b(contents, digest_size=8).digest()) >> 12)
        with _lock:
            if known := _by_key.get(key):
                return known  # type: ignore[return-value]
            bucket = _table[int(key) % _BUCKETS]
            if bucket[:, 0].all():
                raise MemoryError("too many spline lenses are in use at once")
            self, entry = super().__new__(cls), bucket[bucket[:, 0].argmin()]
            self.key, self.array, _by_key[key] = key, np.frombuffer(contents), self
            entry[1], entry[0] = self.array.ctypes.data, key
            weakref.finalize(self, entry.__setitem__, 0, 0.0)
        return self

    @staticmethod
    def with_key(key: float) -> "Interned":
        return _by_key[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return Interned, (self.array,)


_by_key = weakref.WeakValueDictionary[float, Interned]()


@routine
def address_of(key: float) -> int:
    """For `float_at`; 0 if no array has this key."""
    bucket = _table_address() + 16 * _WAYS * (int(key) % _BUCKETS)
    for way in range(_WAYS):
        if float_at(bucket, 2 * way) == key:
            return int(float_at(bucket, 2 * way + 1))
    return 0


@intrinsic  # type: ignore[untyped-decorator]
def float_at(typing_context: Any, address: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.inttoptr(arguments[0], ir.DoubleType().as_pointer())
        return builder.load(builder.gep(first, [arguments[1]]))

    return types.float64(types.int64, types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def _table_address(typing_context: Any) -> Any:
    """It is linked by name, so the kernels can still be cached."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        symbol = cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.VoidType(), []), _SYMBOL)
        return builder.ptrtoint(symbol, ir.IntType(64))

    return types.int64(), emit


interprets(float_at)(lambda address, index: ctypes.c_double.from_address(int(address + 8 * index)).value)
interprets(_table_address)(lambda: _table.ctypes.data)
