"""Numba's compiler without its repeated work, which is four fifths of the time of a first run.

Left alone, Numba optimises every helper, turns it into machine code that nothing calls, and does
both again inside each caller. It also searches all its templates anew at each call and operator.
"""

import gc
import operator
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import Any

from llvmlite import binding as llvm
from numba.core import (
    caching,
    codegen,
    compiler,
    ir,
    targetconfig,
    typed_passes,
    types,
    untyped_passes,
)
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.errors import ConstantInferenceError
from numba.core.ir_utils import find_const, guard
from numba.core.runtime.context import NRTContext
from numba.core.runtime.nrt import rtsys
from numba.core.types.misc import unliteral

from rankfill.kernels.lowering import Lower, field
from rankfill.kernels.routines import STAND_INS

_resolve_call, _search_members = types.Function.get_call_type, NRTContext.get_meminfos
_resolved: dict[tuple[Any, ...], tuple[Any, Any]] = {}


class Compiler(compiler.Compiler):  # type: ignore[misc]
    """For `numba.njit(pipeline_class=...)`. Other functions in the process compile as ever."""

    def define_pipelines(self) -> list[Any]:
        """Kernels are plain loops, with no closure, comprehension or `with`."""
        steps = PassManager("rankfill")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.DeadBranchPrune,
            untyped_passes.GenericRewrites,
            _Shortcuts,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.IRLegalization,
            _Lowering,
            typed_passes.NoPythonBackend,
        ):
            steps.add_pass(step)
        steps.finalize()
        return [steps]

    def compile_extra(self, function: Any) -> Any:
        collecting = gc.isenabled()
        gc.disable()  # Millions of small objects are made, and few die before the end.
        try:
            # Under Numba's lock, so these reach only the function and the routines that it needs.
            with (
                _replaced(self.state.targetctx.codegen(), "_library_class", _Library),
                _replaced(types.Function, "get_call_type", _remembered_call),
                _replaced(NRTContext, "get_meminfos", _counted_members),
            ):
                return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class FunctionCache(caching.FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Without first importing every routine that Numba can compile."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


@register_pass(mutates_CFG=False, analysis_only=False)
class _Shortcuts(FunctionPass):  # type: ignore[misc]
    """Calls go to their stand-ins, and x ** 2 becomes x * x, where Numba would make a loop."""

    _name = "rankfill_shortcuts"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir
        for block in code.blocks.values():
            for power in block.find_exprs("binop"):
                exponent = power.fn is operator.pow and guard(find_const, code, power.rhs)
                if isinstance(exponent, int) and exponent == 2:
                    power.fn, power.rhs = operator.mul, power.lhs
            for call in block.find_exprs("call"):
                with suppress(ConstantInferenceError, KeyError):
                    stand_in = STAND_INS[code.infer_constant(call.func)]
                    source = block.find_variable_assignment(call.func.name)
                    source.value = ir.Global(stand_in.__name__, stand_in, source.loc)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "rankfill_lowering"
    lowering_class = Lower


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)


def _remembered_call(function: Any, context: Any, args: Any, keywords: Any) -> Any:
    """The signature of a call. The implementation chosen with it follows the caller's flags."""
    flags = targetconfig.ConfigStack().top()
    options = flags.nrt, flags.forceinline, bool(flags.fastmath), flags.error_model
    if all(isinstance(each, types.Number) for each in args):  # Constants select no overload.
        args = tuple(map(unliteral, args))
    key = function, tuple(args), tuple(dict(keywords).items()), options
    if key not in _resolved:
        signature = _resolve_call(function, context, args, keywords)
        _resolved[key] = signature, function.get_impl_key(signature)
    signature, function._impl_keys[signature.args] = _resolved[key]
    return signature


def _counted_members(runtime: Any, builder: Any, kind: Any, value: Any) -> Any:
    """What is reference-counted within a value. Numba would search every member of an array."""
    if isinstance(kind, types.Array):
        return [(kind, field(runtime._context, builder, kind, value, "meminfo"))]
    if not runtime._context.data_model_manager[kind].contains_nrt_meminfo():
        return []
    return _search_members(runtime, builder, kind, value)


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """One function's code. Unless Python can call it, it stays as IR for its callers to link."""

    has_entry = False

    @property
    def codegen(self) -> Any:
        # Without machine code there is no variable in which to store Numba's environment.
        return self._codegen if self.has_entry else SimpleNamespace(set_env=lambda *_: None)

    def add_ir_module(self, module: Any) -> None:
        if module.name == "wrapper":  # It unpacks the arguments: long, and run once a call.
            self.has_entry = True
            for function in module.functions:
                if function.blocks:
                    function.attributes.add("noinline")
                    function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        if not self.has_entry:
            return
        # A helper that kernels shared would be the copy of whichever was loaded first.
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        # The hot loops are written in vectors already. Higher levels and unrolling only cost time.
        tuning = llvm.create_pipeline_tuning_options(speed_level=1)
        tuning.loop_vectorization = True
        tuning.loop_unrolling = tuning.loop_interleaving = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        if self.has_entry:
            super()._finalize_final_module()
        self._finalized = True
