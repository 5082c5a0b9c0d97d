// Puts other tables in the place of a family's, with entries that may be
// narrower.

#ifndef COMPILER_OPT_TABLEPACKING_H
#define COMPILER_OPT_TABLEPACKING_H

#include "TableFlow.h"

namespace compiler_opt {

/// Whether every pointer into the tables is a whole number of entries from the
/// one that it is made of.
bool movesByWholeEntries(const TableFamily &Family, int64_t EntryBytes);

/// Divides every offset into the tables by `Factor`. Their loads must have been
/// rewritten. A debugger would misread a new table, so it gets no debug
/// information.
void replaceTables(
    const TableFamily &Family, int64_t Factor,
    llvm::function_ref<llvm::GlobalVariable *(llvm::GlobalVariable &)> Encode);

llvm::Constant *byteOf(llvm::GlobalVariable &Table, int64_t Offset);

} // namespace compiler_opt

#endif
