// Under the name that programs include it by.
#pragma once

#include "tilenpu/intrinsics.h"
