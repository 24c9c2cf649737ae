"""Asking the memory for what a kernel will soon read. On a large table, waiting for it is most of a kernel's time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

AHEAD = 16
"""Turns of a short loop that pass before the memory answers."""
READ, NEAREST_CACHE, DATA = 0, 3, 1


@intrinsic
def prefetch(typing_context: Any, array: Any, place: Any) -> Any:
    """`prefetch(array, place)`, along the first axis. It changes nothing, so the place may lie outside the array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        own, word = context.make_array(array)(context, builder, arguments[0]), ir.IntType(32)
        offset = builder.mul(arguments[1], builder.extract_value(own.strides, 0))
        address = builder.gep(builder.bitcast(own.data, ir.IntType(8).as_pointer()), [offset])
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(READ), word(NEAREST_CACHE), word(DATA)])

    return types.void(array, types.int64), build
