"""Dialects: the bindings' `ext.Dialect`, with our ops and with enums written as keywords."""

from __future__ import annotations

import types
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

from tilenpu_dialects import DIALECTS, _shared_context
from tilenpu_dialects.base.attrs import KeywordEnum
from tilenpu_dialects.base.op import Op
from tilenpu_dialects.mlir import bindings, ext, ir, irdl

K = TypeVar("K", bound=KeywordEnum)


class Dialect(ext.Dialect, name=""):  # type: ignore[misc, call-arg]
    """`class Toy(Dialect, name="toy")`. Types and attributes derive from `Toy.Type` and
    `Toy.Attribute`, as in `ext`."""

    registry: ClassVar[dict[str, type[Dialect]]] = {}
    name: ClassVar[str]
    operations: ClassVar[list[type[Op]]]
    # By full name, such as "hivm.pipe".
    enums: ClassVar[dict[str, type[KeywordEnum]]]
    # Ops that are read as an upstream op with the same syntax, both by full name.
    read_as: ClassVar[Mapping[str, str]] = {}
    is_loaded: ClassVar[bool] = False

    def __init_subclass__(cls, name: str) -> None:
        if not cls.__module__.startswith("tilenpu_dialects.") and _is_taken(name):
            raise ValueError(f"there is already a dialect named '{name}'")
        super().__init_subclass__(name=name)
        cls.enums = {}
        Dialect.registry[name] = cls

    @classmethod
    def enum(cls, name: str, bare: bool = False) -> Callable[[type[K]], type[K]]:
        """A decorator that makes an enum the attribute `#dialect.name<keyword>`, or if `bare`,
        `#dialect<name keyword>`."""

        def register(members: type[K]) -> type[K]:
            members.attribute_name = f"{cls.name}.{name}"
            members.is_bare = bare
            cls.enums[members.attribute_name] = members
            # A dynamic attribute's parameters are attributes, so the keyword is kept as a string.
            types.new_class(
                f"{members.__name__}Attr",
                (cls.Attribute,),
                {"name": name},
                lambda body: body.update(__annotations__={"keyword": ir.StringAttr}),
            )
            return members

        return register

    @classmethod
    def keywords(cls, name: str, class_name: str, keywords: str) -> type[KeywordEnum]:
        """As `enum`, for one whose members code does not name."""
        values = {keyword.upper(): keyword for keyword in keywords.split()}
        members: Any = KeywordEnum(class_name, values)  # type: ignore[call-arg]
        registered: type[KeywordEnum] = cls.enum(name)(members)
        return registered

    @classmethod
    def _emit_module(cls) -> ir.Module:
        """Parsing the ops' declarations is much faster than building them. They get their names
        afterwards, since parsing also verifies."""
        ops = "\n".join(
            f"irdl.operation @op{index} {{ ^body: {op._irdl()} }}"
            for index, op in enumerate(cls.operations)
        )
        module = ir.Module.parse(f"irdl.dialect @{cls.name} {{ ^body: {ops} }}")
        body = module.body.operations[0].regions[0].blocks[0]
        for declaration, op in zip(body.operations, cls.operations, strict=True):
            name = op.OPERATION_NAME.partition(".")[2]
            declaration.attributes["sym_name"] = ir.StringAttr.get(name)
        with ir.InsertionPoint(body):
            for type_class in cls.types:
                type_class._emit_type()
            for attribute_class in cls.attributes:
                attribute_class._emit_attr()
        return module

    @classmethod
    def load(cls) -> None:
        """As `ext.Dialect.load`, less its run of IRDL's verifier, which rejects `hir.vadd`."""
        cls.is_loaded = True
        cls._mlir_module = cls._emit_module()
        irdl.load_dialects(cls._mlir_module)
        bindings.globals._register_dialect_impl(cls.name, cls, replace=True)
        for type_class in cls.types:
            typeid = ir.DynamicType.lookup_typeid(type_class.type_name)
            bindings.register_type_caster(typeid, replace=True)(type_class)
        for attribute_class in cls.attributes:
            typeid = ir.DynamicAttr.lookup_typeid(attribute_class.attr_name)
            bindings.register_type_caster(typeid, replace=True)(attribute_class)
        for op_class in cls.operations:
            op_class._attach_traits()
            bindings.globals._register_operation_impl(
                op_class.OPERATION_NAME, op_class, replace=True
            )


def _is_taken(name: str) -> bool:
    try:
        _shared_context().get_dialect_descriptor(name)
    except ValueError:
        return name in DIALECTS or name in Dialect.registry
    return True
