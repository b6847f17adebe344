"""The `hacc` dialect: attributes that tell a host how to launch a kernel, and on which chip.

Unit attributes such as `hacc.entry` need no definition.
"""

import types

from tilenpu_dialects.base import Dialect, KeywordEnum, attrs
from tilenpu_dialects.mlir import ir


class HACC(Dialect, name="hacc"):
    """Huawei's dialect for calls between host and device."""


@HACC.enum("function_kind")
class FunctionKind(KeywordEnum):
    HOST = "HOST"
    DEVICE = "DEVICE"


@HACC.enum("arg_type")
class ArgType(KeywordEnum):
    """The role of a kernel argument."""

    FFTS_BASE_ADDRESS = "ffts_base_address"
    SYNC_BLOCK_LOCK = "sync_block_lock"
    WORKSPACE = "workspace"
    SUB_WORKSPACE = "sub_workspace"
    INPUT = "input"
    OUTPUT = "output"
    INPUT_AND_OUTPUT = "input_and_output"
    TILING_KEY = "tiling_key"
    TILING_DATA = "tiling_data"
    TILING_STRUCT = "tiling_struct"
    MESH_ARG = "mesh_arg"
    SANITIZER_ADDR = "sanitizer_addr"
    GM_ADDR = "gm_addr"


@HACC.enum("host_func_type")
class HostFuncType(KeywordEnum):
    """What a host function tells the launcher."""

    ENTRY = "host_entry"
    TILING = "tiling_function"
    TILING_STRUCT_SIZE = "get_tiling_struct_size_function"
    OUTPUT_SHAPE = "infer_output_shape_function"
    WORKSPACE_SHAPE = "infer_workspace_shape_function"
    SYNC_BLOCK_LOCK_NUM = "infer_sync_block_lock_num_function"
    SYNC_BLOCK_LOCK_INIT = "infer_sync_block_lock_init_function"
    TASK_TYPE = "infer_task_type_function"
    VF_MODE = "infer_vf_mode_function"


class TargetAttr(HACC.Attribute, name="target"):  # type: ignore[misc, name-defined, call-arg]
    """The chip that a module is for: `#hacc.target<"Ascend910B1">`."""

    chip: ir.StringAttr


class VersionAttr(HACC.Attribute, name="hivmc_version"):  # type: ignore[misc, name-defined, call-arg]
    """The version of the vendor's back end that a module is for: `#hacc.hivmc_version<"0.1.0">`."""

    version: ir.StringAttr


@attrs.bare_integer
class _PositionAttr(HACC.Attribute):  # type: ignore[misc, name-defined]
    index: ir.IntegerAttr


class InputIndexAttr(_PositionAttr, name="input_idx"):  # type: ignore[call-arg]
    """Which input of the source function an argument is: `#hacc.input_idx<0>`."""


class OutputIndexAttr(_PositionAttr, name="output_idx"):  # type: ignore[call-arg]
    """Which result of the source function an argument is: `#hacc.output_idx<0>`."""


class _FunctionAttr(HACC.Attribute):  # type: ignore[misc, name-defined]
    function: ir.FlatSymbolRefAttr


# A kernel names each of its host functions: `#hacc.tiling_function<@tiling>`.
for _name in (
    "rename_func",
    *(kind.value for kind in HostFuncType if kind is not HostFuncType.ENTRY),
):
    types.new_class("FunctionAttr", (_FunctionAttr,), {"name": _name})
