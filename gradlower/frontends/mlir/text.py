"""MLIR text in and out."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import (
    ArrayAttr,
    Builtin,
    DenseIntOrFPElementsAttr,
    FileLineColLoc,
    FusedLoc,
    IndexType,
    IntAttr,
    LocationAttr,
    MemRefType,
    ModuleOp,
    NoneAttr,
    StringAttr,
    UnknownLoc,
    VectorType,
)
from xdsl.dialects.func import Func
from xdsl.ir import Attribute, Dialect, Operation, SSAValue, TypeAttribute
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.mlir_lexer import MLIRTokenKind, StringLiteral

from gradlower.dialects import DIALECTS
from gradlower.dialects.attributes import OpaqueElements, decode_dense, encode_dense
from gradlower.dialects.locations import Locator
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.tensor import Tensor
from gradlower.errors import Diagnostic, InputError, Source, suggest
from gradlower.frontends.mlir.dense import MAX_SPLAT_BYTES, dense_text, parse_dense
from gradlower.frontends.mlir.tensor_proto import TENSOR_PROTO, tensor_proto_attribute

_MAX_ALIAS_DEPTH = 150
_ALIAS = re.compile(r"[#!][\w$.]+")
_LOCATION_ALIAS = re.compile(r"^[ \t]*(#[\w$.]+)\s*=\s*(?=loc\()", re.MULTILINE)
_PLAIN_TENSOR_TYPE = re.compile(r"tensor<[\w?*]+>")
_FILE_RANGE = re.compile(r'"(?:[^"\\]|\\.)*":(\d+)(?::(\d+)\s+to\s+\d*:\d+|(?=\s*[),\]]|\s+at\b))')
_DENSE_BODY = re.compile(r'<((?:"[^"\\]*+(?:\\.[^"\\]*+)*+"|[^">]++)*+)>')
_SIZE_TOKENS = MLIRTokenKind.INTEGER_LIT, MLIRTokenKind.QUESTION
# xDSL lets these escape from the constructors of types and attributes.
_CONSTRUCTOR_FAULTS = ArithmeticError, AssertionError, DiagnosticException, LookupError, TypeError, ValueError


def new_context() -> Context:
    """An xDSL context that knows `func`, `tf` and `tfl`, and lets other ops through."""
    context = Context(allow_unregistered=True)
    context.load_dialect(Builtin)
    context.load_dialect(Func)
    for name, load in DIALECTS.items():
        context.register_dialect(name, load)
    return context


class _NeedsDialect(Exception):
    """The text has a custom form of this one of xDSL's dialects."""


class _Parser(Parser):
    """Adds what TensorFlow's output needs: positions, late aliases and exact constants."""

    def __init__(self, source: Source, dialects: Mapping[str, Callable[[], Dialect]]) -> None:
        super().__init__(new_context(), source.text, source.name)
        self._dialects = dialects
        for name, load in dialects.items():
            self.ctx.register_dialect(name, load)
        self._locator = Locator(source)
        self._first_uses: dict[str, int] = {}
        self._last_op_name = ""
        self._alias_offsets = {match[1]: match.end() for match in _LOCATION_ALIAS.finditer(source.text)}
        self._tensor_types: dict[str, TypeAttribute | None] = {}
        self._alias_depths: dict[str, int] = {}
        self._splat_room = MAX_SPLAT_BYTES

    def parse_operation(self) -> Operation:
        here = self._locator.at(start := self.pos)
        try:
            op = super().parse_operation()
        except _CONSTRUCTOR_FAULTS as error:
            if self._last_op_name.partition(".")[0] not in self._dialects:
                raise
            self.raise_error(
                f"'{self._last_op_name}' is ill-formed: {error}", start
            )  # The parser is past it.
        given = op.location
        op.location = (
            here if isinstance(given, UnknownLoc) else FusedLoc(ArrayAttr([here, given]), NoneAttr())
        )
        return op

    def resolve_operand(self, operand: UnresolvedOperand, type: Any) -> SSAValue[Any]:
        if operand.operand_name not in self.ssa_values:
            self._first_uses.setdefault(operand.operand_name, operand.span.start)
        return super().resolve_operand(operand, type)

    def parse_all(self) -> ModuleOp:
        try:
            return self.parse_module()
        except ParseError as error:
            if "does not have a custom format" in error.msg:
                dialect = self._last_op_name.partition(".")[0]
                if dialect not in self.ctx.registered_dialect_names and dialect in _xdsl_dialects():
                    raise _NeedsDialect(dialect) from None
                self.raise_error(self._about_custom_form(self._last_op_name), error.span)
            if error.msg.startswith("Unexpected character"):  # It may be invisible.
                self.raise_error(f"unexpected character {error.span.text!r}", error.span)
            if not error.msg.startswith("values used but not defined"):
                raise
        name = next(iter(self.forward_ssa_references))  # xDSL blames the end of the file.
        self.raise_error(f"'%{name}' is not defined", self._first_uses.get(name, self.pos))

    def _about_custom_form(self, name: str) -> str:
        if name.startswith("tf_executor."):
            return f"'{name}' is not supported; export with pass_pipeline='tf-standard-pipeline'"
        if load := self._dialects.get(name.partition(".")[0]):
            known = [op.name for op in load().operations]
            if name not in known:
                return f"xDSL knows no '{name}', so only its generic form is read{suggest(name, known)}"
        generic = f'"{name}"(...)'
        return f"'{name}' is read only in the generic form, {generic}, as --mlir-print-op-generic prints it"

    def parse_optional_type(self) -> TypeAttribute | None:
        """Types are over half of a program's text, and few of them differ."""
        if not (spelling := _PLAIN_TENSOR_TYPE.match(self._locator.source.text, self.pos)):
            return super().parse_optional_type()
        if spelling[0] in self._tensor_types:
            self._resume_from(spelling.end())
        else:
            self._tensor_types[spelling[0]] = super().parse_optional_type()
        return self._tensor_types[spelling[0]]

    def parse_dimension_list(self) -> list[int]:
        # xDSL's own fails on the spaces in `tensor<? x f32>`.
        sizes = []
        while self._current_token.kind in _SIZE_TOKENS:
            sizes.append(self.parse_shape_dimension())
            delimiter = self.pos
            if not self._parse_optional_shape_delimiter():
                break
            if self._current_token.kind not in _SIZE_TOKENS:
                self._resume_from(delimiter)
        return sizes

    def parse_optional_attribute(self) -> Attribute | None:
        if not (found := TENSOR_PROTO.match(self._locator.source.text, self.pos)):
            return super().parse_optional_attribute()
        self._resume_from(found.end())
        self.parse_punctuation(":", " after a tensor_proto")
        try:
            return tensor_proto_attribute(found[1], self.parse_type())
        except IllTyped as error:
            self.raise_error(f"bad constant: {error}", found.start())

    def parse_optional_str_literal(self) -> str | None:
        # MLIR escapes every byte past ASCII, and xDSL takes any such string for binary data.
        if (token := self._current_token).kind is MLIRTokenKind.BYTES_LIT:
            with suppress(UnicodeDecodeError):
                text: str = StringLiteral.from_span(token.span).string_contents
                self._consume_token()
                return text
        return super().parse_optional_str_literal()

    def _parse_location(self) -> LocationAttr:
        token = self._current_token
        if token.text in self._alias_offsets and token.text not in self.attribute_aliases:
            self._resume_from(self._alias_offsets.pop(token.text))
            self.attribute_aliases[token.text] = self.parse_attribute()
            self._resume_from(token.span.start)
        if self.parse_optional_keyword("fused"):
            metadata: Attribute = NoneAttr()
            if self._current_token.kind is MLIRTokenKind.LESS:
                with self.in_angle_brackets():
                    metadata = self.parse_attribute()
            parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
            return FusedLoc(ArrayAttr(parts), metadata)
        if found := _FILE_RANGE.match(self._locator.source.text, self.pos):  # xDSL keeps only a start.
            file = StringAttr(self.parse_str_literal())
            self._resume_from(found.end())
            return FileLineColLoc(file, IntAttr(int(found[1])), IntAttr(int(found[2] or 0)))
        return super()._parse_location()

    def _get_op_by_name(self, name: str) -> type[Operation]:
        self._last_op_name = name
        return super()._get_op_by_name("func.func" if name in ("func", "builtin.func") else name)

    def _parse_dialect_type_or_attribute_body(self, attr_name: str, *rest: Any, **more: Any) -> Any:
        # Older TensorFlow says `!tf.resource` and `#tf.shape`.
        current = re.sub(r"^tf\.(?=(resource|variant|string|shape)$)", "tf_type.", attr_name)
        return super()._parse_dialect_type_or_attribute_body(current, *rest, **more)

    def _parse_alias_def(self) -> None:
        name, start = self._current_token.text, self.pos
        self.attribute_aliases.pop(name, None)  # It may have been read ahead.
        super()._parse_alias_def()  # type: ignore[no-untyped-call]
        # Aliases nest without recursion here, but whatever reads them later would run out of stack.
        inner = _ALIAS.findall(self._locator.source.text, start, self.pos)
        self._alias_depths[name] = 1 + max((self._alias_depths.get(x, 0) for x in inner), default=0)
        if self._alias_depths[name] > _MAX_ALIAS_DEPTH:
            self.raise_error(f"aliases are nested too deeply: the limit is {_MAX_ALIAS_DEPTH}", start)

    def _parse_builtin_dense_attr(self) -> Any:
        start = self.pos
        if not (body := _DENSE_BODY.match(self._locator.source.text, start)):
            self.raise_error("expected <...> after 'dense'")
        self._resume_from(body.end())
        self.parse_punctuation(":", " after a dense literal")
        type = self.parse_type()
        if isinstance(type, VectorType | MemRefType) or getattr(type, "element_type", None) == IndexType():
            self._resume_from(start)  # Only other dialects have these.
            return super()._parse_builtin_dense_attr()
        declared = Tensor.of_type(type)
        if not declared.dtype.is_numeric:
            return OpaqueElements(body[1], type)
        if not declared.is_static:
            self.raise_error("a dense literal needs a static shape", start)
        try:
            constant = parse_dense(body[1], declared.dtype, tuple(map(int, declared.dims)), self._splat_room)
        except (IllTyped, OverflowError, ValueError) as error:
            self.raise_error(f"bad dense literal: {error}", start)
        if body.end() - start < constant.array.size:
            self._splat_room -= constant.array.nbytes
        return encode_dense(constant)


@cache
def _xdsl_dialects() -> Mapping[str, Callable[[], Dialect]]:
    """xDSL's own, and those of its installed plug-ins."""
    from xdsl.universe import Universe  # Slow to import, and most programs need none of them.

    return Universe.get_multiverse().all_dialects


def parse_mlir(source: Source, allow_empty: bool = False) -> ModuleOp:
    """A dialect that appears only in the generic form is not loaded, so its ops stay exactly as written."""
    dialects: dict[str, Callable[[], Dialect]] = {}
    while True:
        try:
            return _parsed(source, dialects, allow_empty)
        except _NeedsDialect as needed:
            dialects[needed.args[0]] = _xdsl_dialects()[needed.args[0]]


def _parsed(source: Source, dialects: Mapping[str, Callable[[], Dialect]], allow_empty: bool) -> ModuleOp:
    parser = None
    try:
        parser = _Parser(source, dialects)
        if parser._current_token.kind is MLIRTokenKind.EOF:
            if allow_empty:
                return ModuleOp([])
            raise InputError(Diagnostic("the input is empty", source.locate(0)))
        return parser.parse_all()
    except ParseError as error:
        message, offset = error.msg, error.span.start
    except RecursionError:
        message, offset = "the input is nested too deeply", parser.pos if parser else 0
    except _CONSTRUCTOR_FAULTS as error:
        message, offset = f"cannot read this: {error}", parser.pos if parser else 0
    message = message.strip().partition("\n")[0]
    raise InputError(Diagnostic(message[:1].lower() + message[1:], source.locate(offset)))


class _Printer(Printer):
    def print_attribute(self, attribute: Attribute) -> None:
        if (
            isinstance(attribute, DenseIntOrFPElementsAttr)
            and (constant := decode_dense(attribute)).value is not None
        ):
            self.print_string(f"dense<{dense_text(constant)}> : ")
            self.print_attribute(attribute.type)
        else:
            super().print_attribute(attribute)


def print_mlir(op: Operation, with_locations: bool = False) -> str:
    text = io.StringIO()
    _Printer(text, print_debuginfo=with_locations).print_op(op)
    return text.getvalue() + "\n"
