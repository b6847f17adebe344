"""The standard pipeline: one list of passes from each level to the next."""

from tilenpu._compile.options import Options
from tilenpu._driver import Step
from tilenpu._passes.alternate_loads import WidenAlternateLoads
from tilenpu._passes.attention.exponentials import CheapenExponentials
from tilenpu._passes.attention.load_ahead import LoadAhead
from tilenpu._passes.attention.masks import SkipMasks
from tilenpu._passes.attention.merge_steps import MergeSteps
from tilenpu._passes.attention.row_chunks import ChunkScores
from tilenpu._passes.completion.core_type import InferCoreType
from tilenpu._passes.completion.data_layout import InferDataLayout
from tilenpu._passes.completion.decompose import Decompose
from tilenpu._passes.completion.matmul import TileMatmul
from tilenpu._passes.completion.transfers import InsertTransfers
from tilenpu._passes.cube.deep_loops import DeepenLoops
from tilenpu._passes.cube.lower_bounds import DropLowerBounds
from tilenpu._passes.cube.lower_dots import LowerDots
from tilenpu._passes.cube.place_dots import PlaceDots
from tilenpu._passes.cube.split_k import RegroupSplitK
from tilenpu._passes.expand_atomics import ExpandAtomics
from tilenpu._passes.fit.fit_to_chip import FitToChip
from tilenpu._passes.fit.share_vector_work import ShareVectorWork
from tilenpu._passes.fit.tile_limits import Limits
from tilenpu._passes.fold_grid import FoldGrid
from tilenpu._passes.hoist_masks import HoistMasks
from tilenpu._passes.keep_scalars import KeepScalarsInTiles
from tilenpu._passes.legalize import Legalize
from tilenpu._passes.memory.bufferize import Bufferize
from tilenpu._passes.memory.multi_buffer import EnableMultiBuffer, MarkMultiBuffer
from tilenpu._passes.memory.plan import PlanMemory
from tilenpu._passes.memory.scratch import AllocExtraBuffer
from tilenpu._passes.memory.workspace import LowerWorkspace
from tilenpu._passes.merge import MergePrograms
from tilenpu._passes.merge_products import MergeProducts
from tilenpu._passes.optimize.columns import StoreColumns
from tilenpu._passes.optimize.flat_indices import SplitFlatIndices
from tilenpu._passes.optimize.hoist import HoistInvariants
from tilenpu._passes.optimize.nan_maxima import PropagateNan
from tilenpu._passes.optimize.narrow_integers import NarrowIntegers
from tilenpu._passes.optimize.pairs import PairAccesses
from tilenpu._passes.optimize.runs import CopyRuns
from tilenpu._passes.optimize.tables import GatherOnChip
from tilenpu._passes.optimize.tested_integers import NarrowTestedIntegers
from tilenpu._passes.optimize.vector_forms import UseVectorForms
from tilenpu._passes.outline.calls import LowerOutlinedCalls, RaiseCalls
from tilenpu._passes.outline.launches import LowerSimtLaunches
from tilenpu._passes.pad_rows import PadRows
from tilenpu._passes.pipelining.prefetch import Prefetch
from tilenpu._passes.pipelining.skew import PipelineCores
from tilenpu._passes.prepared.unpacking import UnpackOperands
from tilenpu._passes.prepared.wide_steps import WidenSteps
from tilenpu._passes.prologue import InitEntryKernel
from tilenpu._passes.restrict import RestrictToVendor
from tilenpu._passes.row_addresses import ComputeRowsOnScalars
from tilenpu._passes.scalar_access.atomics import LockAtomics
from tilenpu._passes.scalar_access.loads import InvalidateScalarCache
from tilenpu._passes.scalar_access.stores import StoreScalarsByDma
from tilenpu._passes.simplify import Simplify
from tilenpu._passes.soft_float.f64 import ExpandF64
from tilenpu._passes.soft_float.maths import ExpandScalarMaths
from tilenpu._passes.sync.block_sync import InjectBlockSync
from tilenpu._passes.sync.inject import InjectSync
from tilenpu._passes.sync.split import SendScalars, SplitMixKernel
from tilenpu._passes.tails.find import FindTails
from tilenpu._passes.tails.skip import SkipTails
from tilenpu._passes.to_hivm import ConvertTileToHivm
from tilenpu._passes.unread_padding import DropUnreadPadding
from tilenpu._passes.verify_target import VerifyTarget
from tilenpu._targets import Target


def from_tile(options: Options, limits: Limits, target: Target) -> list[Step]:
    finish = finish_hivm(options, limits)
    return [*tile_to_hivm(options, limits, target), *finish]


def tile_to_hivm(options: Options, limits: Limits, target: Target) -> list[Step]:
    """Tiles are fitted to the chip, and become the ops that it has."""
    return [
        Simplify(),
        DropLowerBounds(),
        PropagateNan(),  # while each reduction is still whole
        CheapenExponentials(),
        *([] if options.compile_mode == "simt_only" else _for_vectors()),
        *([] if options.keep_tiles else [RegroupSplitK()]),
        UnpackOperands(),
        *([WidenSteps(limits.steps)] if _merges(options) else []),
        FitToChip(limits.ub, limits.l0c, limits.l1),
        *([MergeSteps(limits.steps)] if _merges(options) else []),
        PlaceDots(),  # before legalisation, which only the vector core's work needs
        ShareVectorWork(),
        *([ChunkScores()] if _merges(options) else []),
        *([] if options.compile_mode == "simt_only" else [SkipMasks()]),
        *([MergePrograms(limits.merged)] if _merges(options) else []),
        *([MergeProducts()] if limits.products and not options.keep_tiles else []),
        FoldGrid(not options.keep_tiles),  # onto the kind of core that the kernel needs
        HoistInvariants(limits.hoisted),
        *([] if options.compile_mode == "simt_only" else [CopyRuns()]),
        *([] if options.keep_tiles else [DeepenLoops()]),
        LowerDots(),
        *([LoadAhead()] if _merges(options) else []),
        *(_to_functions(options, target) if target.registers else _to_instructions(options)),
    ]


def _merges(options: Options) -> bool:
    return not (options.keep_tiles or options.compile_mode == "simt_only")


def _for_vectors() -> list[Step]:
    """Threads take any address and any integer as it is."""
    return [
        SplitFlatIndices(),
        NarrowIntegers(),
        PairAccesses(),
        WidenAlternateLoads(),
        StoreColumns(),
    ]


def _legalise(has_registers: bool) -> list[Step]:
    return [
        ComputeRowsOnScalars(),
        *([] if has_registers else [NarrowTestedIntegers()]),
        UseVectorForms(),  # once tiles have their final sizes
        Legalize(),
        Simplify(masks=False),  # decompositions of uniform tiles are uniform; masks stay widened
    ]


def _to_instructions(options: Options) -> list[Step]:
    """For a vector unit that works from UB to UB."""
    return [
        GatherOnChip(),
        ExpandAtomics(),
        KeepScalarsInTiles(),
        *_legalise(has_registers=False),
        *([PadRows()] if options.split_tiles else []),  # padded tiles may have to be split
        HoistMasks(),
        DropUnreadPadding(),
        FindTails(),
        ConvertTileToHivm(),
    ]


def _to_functions(options: Options, target: Target) -> list[Step]:
    """For one with registers and threads. Other chips do not pay for these imports."""
    from tilenpu._passes.to_ave.control import SetControlBits
    from tilenpu._passes.to_ave.convert import ConvertTileToAve
    from tilenpu._passes.to_simt import ConvertTileToSimt

    mode = options.mode_on(target)
    to_simt = ConvertTileToSimt(mode == "simt_only", options.num_warps)
    return [
        *([to_simt] if mode == "simt_only" else []),  # threads need no legalisation
        *([ExpandAtomics()] if mode == "simd" else []),  # threads have atomics of their own
        KeepScalarsInTiles(),  # whose arithmetic is legalised too
        *_legalise(has_registers=True),
        *([to_simt] if mode == "unstructured_in_simt" else []),  # ahead of the scalar loops
        DropUnreadPadding(),
        ConvertTileToHivm(),
        ConvertTileToAve(),  # last, as scalar loops both absorb vector work and add some
        SetControlBits(),
    ]


def _copies_by_threads(options: Options) -> list[Step]:
    from tilenpu._passes.to_simt.copies import CopyWithThreads

    return [CopyWithThreads(options.num_warps)]


def finish_hivm(options: Options, limits: Limits | None = None) -> list[Step]:
    """Tensors become buffers, buffers get addresses, and pipes are synchronised.

    HIVM that was written by hand has no `limits`.
    """
    skews = [PipelineCores(programs=limits.across_programs)] if limits and limits.pipelined else []
    return [
        RaiseCalls(),  # so that no pass takes a hand-written vector function for a kernel
        Decompose(),  # its loops and buffers need address spaces too
        InsertTransfers(),  # while tensors have no memory yet
        Bufferize(),
        *(_copies_by_threads(options) if options.compile_mode == "simt_only" else []),
        TileMatmul(),  # slices its operands, so they must be memrefs
        InferDataLayout(),  # once it is known which buffers are the cube's
        InferCoreType(),
        LockAtomics(),
        StoreScalarsByDma(),
        AllocExtraBuffer(),  # sized by the layouts of the operands
        *(skews if options.multibuffer else []),
        SendScalars(),  # adds workspace buffers
        *([MarkMultiBuffer()] if options.multibuffer else []),
        PlanMemory(),
        InjectBlockSync(),  # needs both cores in one function
        SplitMixKernel(),
        *([Prefetch()] if options.multibuffer else []),  # into the copies that had room
        InjectSync(options.inject_barrier_all),  # needs the addresses
        SkipTails(),
        EnableMultiBuffer(),  # after synchronisation, which reads both addresses of a buffer
        LowerWorkspace(),
        InvalidateScalarCache(),  # behind the waits for what it is to see
        LowerOutlinedCalls(),  # once nothing needs to know what they read and write
        LowerSimtLaunches(),
        InitEntryKernel(),
        ExpandScalarMaths(),  # late, as no other pass has a use for its many ops
        ExpandF64(),
        "canonicalize,cse",
        RestrictToVendor(),  # after canonicalisation, which would undo it
        VerifyTarget(limits is None),
    ]
