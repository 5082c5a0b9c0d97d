// What other steps of code generation need to know of our outliner.

#ifndef COMPILER_OPT_OUTLINER_H
#define COMPILER_OPT_OUTLINER_H

namespace compiler_opt {

/// Whether the memory can be spared to hold the machine code of every function
/// at once, in the pipeline that this thread is building.
bool mayHoldAllCode();

} // namespace compiler_opt

#endif
