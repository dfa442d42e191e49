"""Short LLVM code for what kernels are made of: loops over ranges, and elements of arrays.

Numba copies every variable and every array's descriptor through the stack, for LLVM to take out
again. Writing, parsing and removing that code is half of the time of compiling a kernel.
"""

import operator
from collections import Counter
from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, ir, lowering


def field(context: Any, builder: Any, kind: Any, value: Any, name: str) -> Any:
    """A member of the structure that stands for a value of Numba's type `kind`."""
    return context.data_model_manager[kind].get(builder, value, name)


class _Builder(llvm.IRBuilder):  # type: ignore[misc]
    def extract_value(self, aggregate: Any, place: Any, name: str = "") -> Any:
        """The value that was put there, where that is known."""
        source = aggregate
        while isinstance(source, llvm.InsertValue) and len(source.indices) == 1:
            if list(source.indices) == [place]:
                return source.value
            source = source.aggregate
        return super().extract_value(aggregate, place)


class Lower(lowering.Lower):  # type: ignore[misc]
    """From typed SSA form to LLVM. What it does not recognise goes to Numba's own methods."""

    def init(self) -> None:
        super().init()
        found = [each for block in self.blocks.values() for each in block.find_insts(ir.Assign)]
        counts = Counter(each.target.name for each in found)
        models = self.context.data_model_manager
        kinds = {self.typeof(name) for name in counts} if self.context.enable_nrt else set()
        kinds = {kind for kind in kinds if models[kind].contains_nrt_meminfo()}
        self.counted = {name for name in counts if self.typeof(name) in kinds}
        """The variables that own a reference. The caller holds those of the arguments."""
        self.counted -= {
            each.target.name
            for each in found
            if isinstance(each.value, ir.Arg) and counts[each.target.name] == 1
        }
        self.registers = dict.fromkeys({x for x in counts if counts[x] == 1} - self.counted)
        """The values of those that need no place on the stack."""

    def _find_singly_assigned_variable(self) -> None:
        """Numba's own registers last for one block, and ours replace them."""
        self._singly_assigned_vars, self._blk_local_varmap = set[str](), dict[str, Any]()

    def setup_function(self, description: Any) -> None:
        super().setup_function(description)
        self.builder = _Builder(self.entry_block)

    def lower_function_body(self) -> Any:
        """Each block after those that dominate it, so that a register is set before its uses."""
        for label in self.blocks:
            self.blkmap[label] = self.function.append_basic_block(f"B{label}")
        self.pre_lower()
        entry = self.builder.basic_block
        for label in self.func_ir.variable_lifetime.cfg.topo_order():
            self.builder.position_at_end(self.blkmap[label])
            for statement in self.blocks[label].body:
                self.loc = statement.loc
                self.lower_inst(statement)
        self.post_lower()
        return entry

    def lower_inst(self, statement: Any) -> None:
        if isinstance(statement, ir.Assign) and (name := statement.target.name) in self.registers:
            kind, source = self.typeof(name), statement.value
            if isinstance(source, ir.Arg) and self.fndesc.argtypes[source.index] == kind:
                self.registers[name] = self.fnargs[source.index]
            else:
                self.registers[name] = self.lower_assign(kind, statement)
        elif not isinstance(statement, ir.Del) or statement.value in self.counted:
            super().lower_inst(statement)

    def loadvar(self, name: str) -> Any:
        return self.registers[name] if name in self.registers else super().loadvar(name)

    def lower_expr(self, result: Any, expression: Any) -> Any:
        match expression.op:
            case "getiter" if self._is(expression.value, types.RangeType):
                return self._start_loop(self.loadvar(expression.value.name))
            case "iternext" if self._is(expression.value, types.RangeIteratorType):
                return self._step_loop(self.loadvar(expression.value.name), result.first_type)
            case "pair_first" | "pair_second" if isinstance(result, types.Number | types.Boolean):
                place = int(expression.op == "pair_second")
                return self.builder.extract_value(self.loadvar(expression.value.name), place)
            case "getattr" if self._is(expression.value, types.Array):
                if expression.attr == "shape":
                    return self._field(expression.value, "shape")
        return super().lower_expr(result, expression)

    def lower_binop(self, result: Any, expression: Any, symbol: Any) -> Any:
        """Numba first looks for three forms with constants, which only powers have."""
        signature = self.fndesc.calltypes[expression]
        if symbol is operator.pow or not isinstance(signature.return_type, types.Number):
            return super().lower_binop(result, expression, symbol)
        operands = map(self._cast_var, (expression.lhs, expression.rhs), signature.args)
        value = self.context.get_function(symbol, signature)(self.builder, tuple(operands))
        return self.context.cast(self.builder, value, signature.return_type, result)

    def lower_call(self, result: Any, call: Any) -> Any:
        function = getattr(self.typeof(call.func.name), "typing_key", None)
        if function is len and self._is(call.args[0], types.Array):
            return self.builder.extract_value(self._field(call.args[0], "shape"), 0)
        if function is range:
            given = [self._cast_var(each, result.dtype) for each in call.args]
            zero, one = given[0].type(0), given[0].type(1)
            ends = [zero, *given, one] if len(given) == 1 else [*given, one][:3]
            return cgutils.make_anonymous_struct(self.builder, ends)
        return super().lower_call(result, call)

    def lower_getitem(self, result: Any, item: Any, array: Any, index: Any, signature: Any) -> Any:
        if (address := self._element(array, index)) is None:
            return super().lower_getitem(result, item, array, index, signature)
        kind = self.typeof(array.name).dtype
        value = self.context.unpack_value(self.builder, kind, address)
        return self.context.cast(self.builder, value, kind, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        if (address := self._element(array, index)) is None:
            super().lower_setitem(array, index, value, signature)
        else:
            kind = self.typeof(array.name).dtype
            self.context.pack_value(self.builder, kind, self._cast_var(value, kind), address)

    def _is(self, variable: Any, kind: type) -> bool:
        return isinstance(self.typeof(variable.name), kind)

    def _field(self, array: Any, name: str) -> Any:
        kind, value = self.typeof(array.name), self.loadvar(array.name)
        return field(self.context, self.builder, kind, value, name)

    def _element(self, array: Any, index: Any) -> Any:
        """Its address, or None unless the index picks one element of a C-contiguous array."""
        builder, own = self.builder, self.typeof(array.name)
        if not (self._is(array, types.Array) and own.layout == "C" and own.aligned):
            return None
        several = self._is(index, types.BaseTuple)
        kinds = self.typeof(index.name) if several else [self.typeof(index.name)]
        if len(kinds) != own.ndim or not all(isinstance(each, types.Integer) for each in kinds):
            return None
        given, shape, offset = self.loadvar(index.name), self._field(array, "shape"), None
        for axis, kind in enumerate(kinds):
            at = builder.extract_value(given, axis) if several else given
            at = self.context.cast(builder, at, kind, types.intp)
            length = builder.extract_value(shape, axis)
            if kind.signed and not (isinstance(at, llvm.Constant) and at.constant >= 0):
                negative = builder.icmp_signed("<", at, at.type(0))
                at = builder.select(negative, builder.add(at, length), at)
            offset = at if offset is None else builder.add(builder.mul(offset, length), at)
        return builder.gep(self._field(array, "data"), [offset])

    def _start_loop(self, ends: Any) -> Any:
        """An iterator in Numba's layout, whose last member, the count, is not used."""
        start, stop, step = cgutils.unpack_tuple(self.builder, ends, 3)
        if not (isinstance(step, llvm.Constant) and step.constant):
            with cgutils.if_unlikely(self.builder, cgutils.is_scalar_zero(self.builder, step)):
                self.return_exception(ValueError, ("range() arg 3 must not be zero",))
        counter = cgutils.alloca_once(self.builder, start.type, zfill=False)
        self.builder.store(start, counter)
        return cgutils.make_anonymous_struct(self.builder, [counter, stop, step, counter])

    def _step_loop(self, iterator: Any, kind: Any) -> Any:
        """The next number, and whether it is within the range."""
        builder = self.builder
        counter, stop, step = cgutils.unpack_tuple(builder, iterator, 3)
        at = builder.load(counter)
        builder.store(builder.add(at, step, flags=["nsw"] if kind.signed else []), counter)
        if kind.signed:
            falls = builder.icmp_signed("<", step, step.type(0))
            within = builder.select(falls, *(builder.icmp_signed(way, at, stop) for way in "><"))
        else:
            within = builder.icmp_unsigned("<", at, stop)
        return cgutils.make_anonymous_struct(builder, [at, within])
