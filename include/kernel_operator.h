// The Ascend C API for the 910B, on tilenpu's simulator. docs/ascendc.md lists what it has.
#pragma once

#include "tilenpu/arithmetic.h"
#include "tilenpu/copies.h"
#include "tilenpu/debug.h"
#include "tilenpu/fixpipe.h"
#include "tilenpu/intrinsics.h"
#include "tilenpu/maths.h"
#include "tilenpu/queues.h"
#include "tilenpu/rearranging.h"
#include "tilenpu/reductions.h"
#include "tilenpu/rows.h"
#include "tilenpu/selection.h"
