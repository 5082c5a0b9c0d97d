"""The order in which the register allocator takes each function's live ranges."""
