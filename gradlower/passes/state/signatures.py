"""The signatures that options add: those that get and set variables, and twins for Java."""

from __future__ import annotations

import re
from collections.abc import Mapping

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import SSAValue

from gradlower.analysis.variables import Variable, variables_of
from gradlower.dialects.dtypes import I32
from gradlower.dialects.functions import (
    EXPORTED_NAMES,
    Interface,
    functions_of,
    input_names,
    name_attributes,
    output_names,
    reachable,
    signature_key,
)
from gradlower.dialects.locations import at_op
from gradlower.dialects.state import SCRATCH, assign_op, distinct, read_op
from gradlower.dialects.tensor import Tensor
from gradlower.errors import LoweringError, note, suggest
from gradlower.passes.compilation import Compilation
from gradlower.passes.state.parameters import parameter_names
from gradlower.passes.state.weights_io import GET, SET

GET_PARAMETERS, SET_PARAMETERS = "get_parameters", "set_parameters"
_NOT_IN_JAVA = ("f16", "bf16", "f64", "c64", "c128", "u16", "u32", "u64")


def add_signatures(compilation: Compilation) -> None:
    """Variables are listed by name, so their order does not depend on the program's."""
    options, entries = compilation.options, compilation.entries
    used = variables_of(reachable(compilation.module, entries))
    variables = {name: x for name, x in sorted(used.items()) if not name.startswith(SCRATCH)}
    if not variables and (options.weights_io or options.parameters_io):
        flag = "--weights-io" if options.weights_io else "--parameters-io"
        raise LoweringError(at_op(entries[0], f"the program has no variables; leave out {flag}"))
    names = parameter_names(compilation) if options.parameters_io else ()
    if options.weights_io:
        _add(compilation, GET, _getter(variables), "--weights-io")
        _add(compilation, SET, _setter(variables), "--weights-io")
    if options.parameters_io:
        parameters = {name: x for name, x in variables.items() if name in names}
        _add(compilation, GET_PARAMETERS, _getter(parameters), "--parameters-io")
        _add(compilation, SET_PARAMETERS, _setter(parameters), "--parameters-io")
    for name in dict.fromkeys(options.setters):
        setter = _setter({name.rpartition("/")[2]: _variable_named(name, variables, entries[0])})
        _add(compilation, "set_" + re.sub(r"\W", "_", name), setter, f"--setter {name}")
    for entry in list(entries) if options.java else ():
        _check_java_types(entry)
        if not entry.args:
            _add(compilation, f"{signature_key(entry)}_java", _with_unused_input(entry), "--java")


def _variable_named(name: str, variables: Mapping[str, Variable], entry: FuncOp) -> Variable:
    """By its whole name, or by the last parts of that."""
    found = [name] if name in variables else [x for x in variables if x.endswith(f"/{name}")]
    if len(found) > 1:
        message = f"--setter {name} fits {', '.join(found)}; give more of the name"
        raise LoweringError(at_op(entry, message))
    if not found:
        close = suggest(name, [*variables, *(x.rpartition("/")[2] for x in variables)])
        notes = [note("`gradlower inspect` lists the variables")]
        if name.endswith("learning_rate"):
            notes.append(note("a schedule or a constant is no variable; give a Keras optimiser a number"))
        raise LoweringError(at_op(entry, f"there is no variable '{name}' for --setter{close}", notes))
    return variables[found[0]]


def _getter(variables: Mapping[str, Variable]) -> FuncOp:
    getter = FuncOp("", ([], [variable.held.type for variable in variables.values()]))
    getter.res_attrs = name_attributes(list(variables))
    values: list[SSAValue] = []
    for variable in variables.values():
        handle = variable.new_handle()
        getter.body.block.add_ops([handle, read := read_op(handle.results[0], variable.held)])
        values += read.results
    getter.body.block.add_op(ReturnOp(*values))
    return getter


def _setter(variables: Mapping[str, Variable]) -> FuncOp:
    setter = FuncOp("", ([variable.held.type for variable in variables.values()], []))
    setter.arg_attrs = name_attributes(list(variables))
    for variable, argument in zip(variables.values(), setter.args, strict=True):
        handle = variable.new_handle()
        setter.body.block.add_ops([handle, assign_op(handle.results[0], argument)])
    setter.body.block.add_op(ReturnOp())
    return setter


def _check_java_types(entry: FuncOp) -> None:
    names, types = input_names(entry) + output_names(entry), entry.function_type
    for name, type in zip(names, (*types.inputs, *types.outputs), strict=True):
        if (dtype := Tensor.of_type(type).dtype).name in _NOT_IN_JAVA:
            message = f"'{name}' of '{signature_key(entry)}' is {dtype}, which LiteRT's Java API cannot pass"
            raise LoweringError(at_op(entry, f"{message}; give it the type f32, i32 or i64 in the source"))


def _with_unused_input(entry: FuncOp) -> FuncOp:
    """LiteRT's Java API refuses a call that has no inputs."""
    body, unused = entry.body.clone(), Tensor(I32, (1,)).type
    body.block.insert_arg(unused, 0)
    twin = FuncOp("", ([unused], list(entry.function_type.outputs)), body)
    twin.arg_attrs, twin.res_attrs = name_attributes(["unused"]), name_attributes(output_names(entry))
    return twin


def _add(compilation: Compilation, key: str, function: FuncOp, flag: str) -> None:
    for entry in compilation.entries:
        if signature_key(entry) == key:
            raise LoweringError(at_op(entry, f"there is a signature '{key}' already; leave out {flag}"))
    function.sym_name = StringAttr(distinct([*functions_of(compilation.module), key])[-1])
    function.attributes[EXPORTED_NAMES] = ArrayAttr([StringAttr(key)])
    Interface(is_last=key not in (GET, SET)).mark(function)
    compilation.module.body.block.add_op(function)
    compilation.entries.append(function)
