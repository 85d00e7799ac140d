"""Element types as a .tflite file numbers them."""

from ai_edge_litert.schema_py_generated import TensorType

from gradlower.dialects import dtypes

TENSOR_TYPES: dict[dtypes.DType, int] = {
    **{
        dtype: getattr(TensorType, dtype.numpy_name.upper())
        for dtype in dtypes.DTYPES.values()
        if dtype.is_numeric
    },
    dtypes.STRING: TensorType.STRING,
    dtypes.RESOURCE: TensorType.RESOURCE,
    dtypes.VARIANT: TensorType.VARIANT,
}
