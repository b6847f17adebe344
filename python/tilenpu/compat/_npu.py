"""The `npu` mode: stand-ins for torch_npu, CANN's `tbe` and what Triton-Ascend adds to Triton."""

import sys
from functools import partial, partialmethod
from importlib import import_module
from types import SimpleNamespace

import torch

from tilenpu._adapters.patches import patch
from tilenpu._targets import target_named
from tilenpu.compat import (
    _backend,
    _buffers,
    _core_extensions,
    _distributed,
    _language,
    _libdevice,
    _memory_extensions,
    _numbering,
    _older_triton,
    _operators,
    _runtime,
    _semantic,
    _shmem,
    _tile_extensions,
)
from tilenpu.compat._modules import exports, provide
from tilenpu.compat._tensors import DEVICE_TYPE, register_device

# Older releases of Triton-Ascend have these extensions directly on `tl`.
_OLDER_SPELLINGS = "compile_hint extract_slice get_element insert_slice multibuffer parallel"

# Launch options of Triton-Ascend that tune the vendor's own passes.
_IGNORED_OPTIONS = """
    add_auto_scheduling auto_blockify_size auto_tile_and_bind_subblock
    auto_vectorize_v2_max_fused_ops_num bisheng_options compile_on_910_95
    disable_auto_inject_block_sync disable_fma disable_size_align_for_cast
    disable_tightly_coupled_buffer_reuse enable_auto_bind_sub_block enable_auto_vectorize_v2
    enable_bishengir_simt_optimization enable_cce_vf_auto_sync enable_cce_vf_remove_membar
    enable_drop_unit_dims enable_flatten enable_hivm_auto_cv_balance
    enable_mask_fallback_conversion enable_mixed_cv enable_nd2nz_on_vector enable_persistent
    enable_select_analysis enable_simt_reorder_instruction enable_sync_block_lock
    enable_ubuf_saving enable_vf_fusion enable_warp_specialization force_simt_only
    force_simt_template hfusion_enable_multiple_consumer_fusion inject_block_all
    limit_auto_multi_buffer_of_local_buffer limit_auto_multi_buffer_only_for_local_buffer mix_mode
    num_buffers_warp_spec num_consumer_groups optimize_dynamic_offset optimize_epilogue
    parallel_mode prevec_max_fused_ops_num reg_dec_producer reg_inc_consumer
    set_workspace_multibuffer shared_mem_dynamic_size simt_stack_limit stream sync_solver
    tile_mix_cube_loop tile_mix_vector_loop unit_flag use_bytecode vf_merge_level
"""

# torch_npu's numbers for chips, or else for their families.
_SOC_VERSIONS = {
    "910B": 220,
    "Ascend910B2": 221,
    "Ascend910B3": 223,
    "Ascend910B4": 224,
    "950": 260,
}


def install() -> None:
    _provide_torch_npu()
    _provide_tbe()
    _provide_triton_modules()
    _distributed.install()
    _shmem.install()
    _language.install()
    _semantic.install()
    _older_triton.install()
    _backend.activate(
        torch.device(DEVICE_TYPE, 0),
        lambda: _runtime.chip().base,
        frozenset(_IGNORED_OPTIONS.split()),
    )


def _provide_torch_npu() -> None:
    version = torch.__version__.partition("+")[0]
    provide("torch_npu", __version__=version, **_operators.MEMBERS)
    npu = provide(
        "torch_npu.npu",
        **_runtime.MEMBERS | _numbering.MEMBERS | {"synchronize": _distributed.synchronize},
        ExternalEvent=_runtime.Event,
        NPUGraph=NPUGraph,
        get_soc_version=_soc_version,
        # Switches of the vendor's own operators. torch's CPU kernels have none.
        matmul=SimpleNamespace(allow_hf32=False),
        conv=SimpleNamespace(allow_hf32=False),
        config=SimpleNamespace(allow_internal_format=False),
        set_compile_mode=lambda jit_compile=False: None,
    )
    provide(
        "torch_npu.npu.utils",
        **{name: getattr(npu, name) for name in _runtime.CALLS},
        get_soc_version=_soc_version,
    )
    provide(
        "torch_npu._C",
        _NPUTaskGroupHandle=NPUGraph,
        _npu_getCurrentRawStream=_runtime.raw_stream,
        _npu_getCurrentRawStreamNoWait=_runtime.raw_stream,
        _npu_get_soc_version=_soc_version,
    )
    sys.modules["torch.npu.amp"] = provide(
        "torch_npu.npu.amp",
        autocast=_Autocast,
        GradScaler=_GradScaler,
        custom_fwd=partial(torch.amp.custom_fwd, device_type=DEVICE_TYPE),
        custom_bwd=partial(torch.amp.custom_bwd, device_type=DEVICE_TYPE),
    )
    register_device(npu)
    _runtime.answer_as_accelerator(npu)
    _numbering.answer_as_accelerator()


class _Autocast(torch.autocast):
    def __init__(
        self, enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__(DEVICE_TYPE, dtype, enabled, cache_enabled)


class _GradScaler(torch.amp.GradScaler):
    __init__ = partialmethod(torch.amp.GradScaler.__init__, DEVICE_TYPE)


class NPUGraph:
    """For annotations, which code evaluates on import whether or not it captures graphs."""

    def __init__(self) -> None:
        raise NotImplementedError("tilenpu does not capture launches in a graph")


def _soc_version() -> int:
    chip = _runtime.chip()
    return _SOC_VERSIONS.get(chip.base) or _SOC_VERSIONS[chip.family]


def _provide_tbe() -> None:
    provide("tbe")
    provide("tbe.common")
    provide("tbe.common.platform", get_soc_spec=_soc_spec, set_current_compile_soc_info=_check_soc)


def _check_soc(soc_version: str, *args: object, **kwargs: object) -> None:
    if target_named(soc_version).name != _runtime.chip().base:
        raise ValueError(f"the simulated chip is {_runtime.chip().base}, not {soc_version}")


def _soc_spec(key: str) -> int | str:
    chip = _runtime.chip()
    specs: dict[str, int | str] = {
        "UB_SIZE": chip.ub_size,
        "L1_SIZE": chip.l1_size,
        "L0A_SIZE": chip.l0a_size,
        "L0B_SIZE": chip.l0b_size,
        "L0C_SIZE": chip.l0c_size,
        "CORE_NUM": chip.cube_cores,
        "FULL_SOC_VERSION": chip.base,
    }
    if key not in specs:
        raise ValueError(f"get_soc_spec does not know {key!r}; it knows {', '.join(specs)}")
    return specs[key]


def _provide_triton_modules() -> None:
    # Triton-Ascend lacks it, so code may put an empty module there, which would fail each launch.
    import_module("triton.experimental.gluon.language")
    provide("triton.language.extra.cann")
    extension = provide(
        "triton.language.extra.cann.extension",
        **exports(_core_extensions),
        **exports(_memory_extensions),
        **exports(_tile_extensions),
        **_buffers.EXTENSION,
        **{name: _libdevice.FUNCTIONS[name] for name in ("atan2", "finitef", "isfinited")},
    )
    provide("triton.language.extra.cann.libdevice", **_libdevice.FUNCTIONS, flip=extension.flip)
    provide("triton.extension")
    provide("triton.extension.buffer")
    provide("triton.extension.buffer.language", **_buffers.LANGUAGE)
    for name in _OLDER_SPELLINGS.split():
        patch(f"triton.language:{name}", getattr(extension, name))
    # `libentry` only caches the lookup of a compiled kernel.
    provide("triton.runtime.libentry", libentry=lambda: lambda kernel: kernel)
