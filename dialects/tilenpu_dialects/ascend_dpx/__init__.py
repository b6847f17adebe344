"""The `ascend_dpx` dialect: the 950's threads."""
