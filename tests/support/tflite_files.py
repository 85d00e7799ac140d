"""Small .tflite files, made with the schema alone, so that they can hold what no converter writes."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers


class Model:
    """One subgraph. Tensors are known by their indices."""

    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[], name="main")
        self.table = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()], metadata=[]
        )

    def tensor(self, shape, dtype="float32", **fields):
        """A size of -1 is unknown."""
        self.graph.tensors.append(
            schema.TensorT(
                shape=[abs(size) for size in shape],
                shapeSignature=list(shape) if -1 in shape else None,
                type=getattr(schema.TensorType, str(dtype).upper()),
                **{"hasRank": True, "name": f"t{len(self.graph.tensors)}", **fields},
            )
        )
        return len(self.graph.tensors) - 1

    def input(self, shape, dtype="float32", **fields):
        self.graph.inputs.append(self.tensor(shape, dtype, **fields))
        return self.graph.inputs[-1]

    def buffer(self, content):
        self.table.buffers.append(schema.BufferT(data=np.frombuffer(content, np.uint8)))
        return len(self.table.buffers) - 1

    def constant(self, array, **fields):
        return self.tensor(array.shape, array.dtype, buffer=self.buffer(array.tobytes()), **fields)

    def op(self, name, inputs, outputs, options=None, version=1, **fields):
        """`name` is a builtin's, or else a custom code. The outputs become the model's."""
        builtin = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if builtin == schema.BuiltinOperator.CUSTOM else None
        self.table.operatorCodes.append(schema.OperatorCodeT(min(builtin, 127), custom, version, builtin))
        operator = schema.OperatorT(len(self.table.operatorCodes) - 1, inputs, outputs, **fields)
        if options is not None:
            kind = type(options).__name__.removesuffix("T")
            slot = "builtinOptions" if hasattr(schema.BuiltinOptions, kind) else "builtinOptions2"
            setattr(operator, slot, options)
            setattr(operator, f"{slot}Type", getattr(getattr(schema, "B" + slot[1:]), kind))
        self.graph.operators.append(operator)
        self.graph.outputs = list(outputs)
        return outputs[0] if outputs else None

    def flex(self, name, inputs, outputs, attributes=b""):
        """`attributes` are further fields of the NodeDef, serialized."""
        node = b"\x12" + bytes([len(name)]) + name.encode() + attributes
        # The library writes only UTF-8 strings.
        options = bytes(flexbuffers.Dumps([name, "#" * len(node)])).replace(b"#" * len(node), node)
        return self.op(f"Flex{name}", inputs, outputs, customOptions=np.frombuffer(options, np.uint8))

    def sign(self, key, inputs, outputs):
        maps = ([schema.TensorMapT(*item) for item in side.items()] for side in (inputs, outputs))
        self.table.signatureDefs = [*(self.table.signatureDefs or []), schema.SignatureDefT(*maps, key, 0)]

    def bytes(self):
        return packed(self.table)


def packed(table):
    builder = flatbuffers.Builder()
    builder.Finish(table.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def unpacked(content):
    return schema.ModelT.InitFromPackedBuf(content, 0)


def op_names(content):
    model = unpacked(content)
    names = {code: name for name, code in vars(schema.BuiltinOperator).items() if isinstance(code, int)}
    codes = [model.operatorCodes[op.opcodeIndex] for graph in model.subgraphs for op in graph.operators]
    return [code.customCode.decode() if code.customCode else names[code.builtinCode] for code in codes]


def relu_gradient():
    """dx = ReluGrad(dy, x @ w), with an unknown batch size and a signature."""
    model = Model()
    dy, x = model.input([-1, 3], name="step_dy:0"), model.input([-1, 4], name="step_x:0")
    weights = model.constant(np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4))
    product = model.op(
        "FULLY_CONNECTED", [x, weights, -1], [model.tensor([-1, 3])], schema.FullyConnectedOptionsT()
    )
    dx = model.flex("ReluGrad", [dy, product], [model.tensor([-1, 3], name="gradient_tape/ReluGrad;other")])
    model.sign("step", {"x": x, "dy": dy}, {"dx": dx})
    return model


def counter():
    """Each call adds its input to a variable that starts at [1, 2], and returns the sum."""
    model, start = Model(), Model()
    start.table = model.table
    model.table.subgraphs.append(start.graph)
    start.graph.name = "start"
    name = schema.VarHandleOptionsT("", "total")
    handle = start.op("VAR_HANDLE", [], [start.tensor([], "resource")], name)
    start.op("ASSIGN_VARIABLE", [handle, start.constant(np.float32([1, 2]))], [])
    x = model.input([2])
    model.op("CALL_ONCE", [], [], schema.CallOnceOptionsT(1))
    handle = model.op("VAR_HANDLE", [], [model.tensor([], "resource")], name)
    old = model.op("READ_VARIABLE", [handle], [model.tensor([2])])
    new = model.op("ADD", [old, x], [model.tensor([2])], schema.AddOptionsT())
    model.op("ASSIGN_VARIABLE", [handle, new], [])
    model.graph.outputs = [new]
    model.sign("add", {"x": x}, {"total": new})
    return model
