"""Numba's compiler without its repeated work, which is two thirds of the time of a first run.

Left alone, Numba optimises every helper, turns it into machine code that nothing calls, and does
both again inside each caller. It also searches all its templates anew at each call and operator.
"""

import gc
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen, compiler, targetconfig, types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import find_const, guard
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import GenericRewrites, InlineClosureLikes

_resolve_call = types.Function.get_call_type
_resolved: dict[tuple[Any, ...], tuple[Any, Any]] = {}


class Pipeline(compiler.Compiler):  # type: ignore[misc]
    """For `numba.njit(pipeline_class=...)`. Other functions in the process compile as ever."""

    def define_pipelines(self) -> list[Any]:
        (steps,) = super().define_pipelines()
        # Kernels are plain loops, with no closure to inline and no array expression to fuse.
        idle = InlineClosureLikes, NopythonRewrites
        steps.passes = [step for step in steps.passes if step[0] not in idle]
        steps.add_pass_after(_Squares, GenericRewrites)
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
            ):
                return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


@register_pass(mutates_CFG=False, analysis_only=False)
class _Squares(FunctionPass):  # type: ignore[misc]
    """x ** 2 as x * x. Numba makes it a loop over the exponent's bits, to be unrolled."""

    _name = "rankfill_squares"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for power in block.find_exprs("binop"):
                exponent = power.fn is operator.pow and guard(find_const, state.func_ir, power.rhs)
                if isinstance(exponent, int) and exponent == 2:
                    power.fn, power.rhs = operator.mul, power.lhs
        return True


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
    key = function, tuple(args), tuple(dict(keywords).items()), options
    if key not in _resolved:
        signature = _resolve_call(function, context, args, keywords)
        _resolved[key] = signature, function.get_impl_key(signature)
    signature, function._impl_keys[signature.args] = _resolved[key]
    return signature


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
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        # The hot loops are written in vectors already, and gain nothing from being unrolled.
        tuning.loop_vectorization, tuning.loop_unrolling = True, False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        if self.has_entry:
            super()._finalize_final_module()
        self._finalized = True
