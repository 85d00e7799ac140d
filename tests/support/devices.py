"""A stateful file on every way of running LiteRT. Each device is called as `device(signature, **inputs)`."""

import math

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.cpu_options import CpuOptions
from ai_edge_litert.options import Options
from runtimes import interpreters

from gradlower.backends.tflite.runner import bound_signature


def on_interpreter(interpreter):
    return lambda key, **inputs: bound_signature(interpreter, key, inputs)()


def on_compiled_model(content, threads):
    """For files whose shapes are static."""
    model = CompiledModel.from_buffer(content, options=Options(cpu_options=CpuOptions(num_threads=threads)))

    def call(key, **inputs):
        details = model.get_output_tensor_details(key) if model.get_signature_list()[key]["outputs"] else {}
        given = {name: model.create_input_buffer_by_name(key, name) for name in inputs}
        taken = {name: model.create_output_buffer_by_name(key, name) for name in details}
        for name, array in inputs.items():
            given[name].write(np.atleast_1d(array))
        model.run_by_name(key, given, taken)
        return {
            name: taken[name].read(math.prod(x["shape"]), np.dtype(x["dtype"]).type).reshape(x["shape"])
            for name, x in details.items()
        }

    return call


def plain_devices(content, threads=1):
    """With and without XNNPACK."""
    return [on_interpreter(interpreter) for interpreter in interpreters(content, num_threads=threads)]


def all_devices(content):
    return [
        device
        for threads in (1, 2)
        for device in (*plain_devices(content, threads), on_compiled_model(content, threads))
    ]


def builtins_in(content, key):
    """The names of a signature's ops, in order, without those that check the inputs' shapes."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    names = {code: name for name, code in vars(schema.BuiltinOperator).items()}
    (index,) = [s.subgraphIndex for s in model.signatureDefs if s.signatureKey.decode() == key]
    operators = model.subgraphs[index].operators or []
    ops = [names[model.operatorCodes[op.opcodeIndex].builtinCode] for op in operators]
    return past_shape_guards(ops)


def past_shape_guards(ops):
    ends = [at + 2 for at in range(len(ops)) if ops[at : at + 2] == ["FILL", "CONCATENATION"]]
    return ["CALL_ONCE"] * ("CALL_ONCE" in ops) + ops[ends[-1] :] if ends else ops
