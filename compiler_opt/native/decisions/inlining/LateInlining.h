// Inlines into one function when optimisation is over. No other function
// changes, so the effect can be measured on a copy of that one.

#ifndef COMPILER_OPT_LATEINLINING_H
#define COMPILER_OPT_LATEINLINING_H

#include "Pipeline.h"
#include "Trial.h"

namespace compiler_opt {

inline constexpr char LateInlineKind[] = "late-inline";

/// The body to put in place of a call to each function.
using CalleeBodies =
    llvm::SmallDenseMap<const llvm::Function *, llvm::Function *, 4>;

/// Inlines F's calls to those functions, and such calls as that brings in, and
/// simplifies F.
void inlineLate(llvm::Function &F, const CalleeBodies &Bodies,
                PassRunner &Runner);

/// Does so for each variant. Every body is taken as it was before.
void inlineLate(llvm::ArrayRef<Variant> Variants, PassRunner &Runner);

/// Whether the limits let `Callee`'s body go into `Caller`.
bool mayInlineLate(const llvm::Function &Caller, const llvm::Function &Callee);

/// The ordinary inliner notes on a call that it keeps how near it came to
/// inlining it. A margin above zero is for inlining, and minus infinity is a
/// rule's refusal.
void noteMargin(llvm::CallBase &Call, float Margin);
std::optional<float> notedMargin(const llvm::CallBase &Call);

} // namespace compiler_opt

#endif
