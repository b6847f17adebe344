// Under the name that programs include it by.
#pragma once

#include "tilenpu/debug.h"
