"""The types and attributes that TensorFlow prints under `tf_type`."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr
from xdsl.ir import Attribute, Data, Dialect, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer


class HandleType(ParametrizedAttribute, TypeAttribute):
    """An element that stands for other tensors, whose types it may list."""

    subtypes: ArrayAttr[Attribute]

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        subtypes = parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, parser.parse_type)
        return [ArrayAttr(subtypes or [])]

    def print_parameters(self, printer: Printer) -> None:
        if self.subtypes.data:
            with printer.in_angle_brackets():
                printer.print_list(self.subtypes.data, printer.print_attribute)


@irdl_attr_definition
class ResourceType(HandleType):
    name: ClassVar[str] = "tf_type.resource"
    subtypes: ArrayAttr[Attribute]


@irdl_attr_definition
class VariantType(HandleType):
    name: ClassVar[str] = "tf_type.variant"
    subtypes: ArrayAttr[Attribute]


@irdl_attr_definition
class StringType(ParametrizedAttribute, TypeAttribute):
    name: ClassVar[str] = "tf_type.string"


@irdl_attr_definition
class ShapeAttr(Data[tuple[int, ...] | None]):
    """`#tf_type.shape<?x4>`, with -1 for an unknown size and None for an unknown rank."""

    name: ClassVar[str] = "tf_type.shape"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int, ...] | None:
        parser.parse_punctuation("<")
        if parser.parse_optional_punctuation(">"):
            return ()
        sizes = None if parser.parse_optional_punctuation("*") else parser.parse_dimension_list()
        parser.parse_punctuation(">")
        return None if sizes is None else tuple(-1 if size == DYNAMIC_INDEX else size for size in sizes)

    def print_parameter(self, printer: Printer) -> None:
        sizes = ["*"] if self.data is None else ["?" if size < 0 else str(size) for size in self.data]
        printer.print_string(f"<{'x'.join(sizes)}>")


def dialect() -> Dialect:
    return Dialect("tf_type", [], [ResourceType, VariantType, StringType, ShapeAttr])
