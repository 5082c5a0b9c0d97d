// A calling convention for local functions: one pointer is passed in a register
// that calls preserve. A context that is handed from function to function then
// stays there, and nobody copies it or saves it.
//
// LLVM passes Swift's `self` in just this way, and knows what that means for
// prologues and tail calls. So a pin is that attribute.

#ifndef COMPILER_OPT_PINS_H
#define COMPILER_OPT_PINS_H

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace compiler_opt {

/// A module has this flag if its pins are ours. It reaches the copies in
/// trials.
inline constexpr char PinFlag[] = "compiler_opt.pins";
/// A pin goes by its place among the parameters.
inline constexpr int NoPin = -1;

int pinIn(const llvm::AttributeList &Attributes);
/// Whether F takes a pin or passes one.
bool handlesPins(const llvm::Function &F);

/// Returns the parameters that may be pinned.
std::vector<llvm::Argument *> offerPins(llvm::Module &M,
                                        const llvm::TargetMachine &TM);

/// Takes a function or a call.
template <typename Owner> void setPin(Owner &Of, int Pin) {
  if (int Old = pinIn(Of.getAttributes()); Old != NoPin)
    Of.removeParamAttr(Old, llvm::Attribute::SwiftSelf);
  if (Pin != NoPin)
    Of.addParamAttr(Pin, llvm::Attribute::SwiftSelf);
}

} // namespace compiler_opt

#endif
