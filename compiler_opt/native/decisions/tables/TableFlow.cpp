#include "TableFlow.h"
#include "Placement.h"
#include "Safety.h"
#include "Server.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/GetElementPtrTypeIterator.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Support/KnownBits.h"
#include <numeric>

using namespace llvm;

namespace compiler_opt {
namespace {

bool hasKnownCallers(const Function *F) {
  return F && F->hasLocalLinkage() && !isLeftAlone(*F) &&
         !isNamedInAssembly(*F) && all_of(F->uses(), [&](const Use &U) {
           auto *Call = dyn_cast<CallBase>(U.getUser());
           return Call && Call->isCallee(&U) && Call->getCalledFunction();
         });
}

/// Appends the values that V's is taken from, and returns whether that is all.
bool listSources(Value *V, SmallVectorImpl<Value *> &Sources) {
  if (auto *Table = dyn_cast<GlobalVariable>(V))
    return Table->hasLocalLinkage() && Table->hasDefinitiveInitializer() &&
           !Table->isThreadLocal() && !Table->hasComdat() &&
           !Table->hasImplicitSection() && !Table->getAddressSpace() &&
           !isPlaced(*Table) && !isNamedInAssembly(*Table);
  if (auto *Element = dyn_cast<GEPOperator>(V)) {
    if (Element->getSourceElementType()->isScalableTy())
      return false;
    Sources.push_back(Element->getPointerOperand());
  } else if (auto *Phi = dyn_cast<PHINode>(V)) {
    append_range(Sources, Phi->incoming_values());
  } else if (auto *Select = dyn_cast<SelectInst>(V)) {
    Sources.append({Select->getTrueValue(), Select->getFalseValue()});
  } else if (auto *Parameter = dyn_cast<Argument>(V)) {
    if (!hasKnownCallers(Parameter->getParent()) ||
        Parameter->hasPointeeInMemoryValueAttr())
      return false;
    for (User *U : Parameter->getParent()->users())
      Sources.push_back(
          cast<CallBase>(U)->getArgOperand(Parameter->getArgNo()));
  } else if (auto *Call = dyn_cast<CallBase>(V)) {
    if (!Call->getCalledFunction())
      return false;
    Sources.push_back(Call->getCalledFunction());
    return true;
  } else if (auto *F = dyn_cast<Function>(V); hasKnownCallers(F)) {
    for (BasicBlock &Block : *F)
      if (auto *Return = dyn_cast<ReturnInst>(Block.getTerminator()))
        Sources.push_back(Return->getReturnValue());
    return true;
  } else {
    return false;
  }
  return V->getType()->isPointerTy();
}

/// Whether all that would change for the user is one constant argument.
bool onlyHandsOn(const Use &U) {
  auto *Call = dyn_cast<CallBase>(U.getUser());
  return Call && Call->isArgOperand(&U) && isa<Constant>(U) &&
         !isa<Function>(U) && request()->hasOption("pass-tables") &&
         isOnlyKeptFast(*Call->getFunction());
}

/// Appends the values that V's passes to, and returns whether it is otherwise
/// only compared and read through.
bool listSinks(Value *V, SmallVectorImpl<Value *> &Sinks,
               std::vector<LoadInst *> &Loads) {
  for (Use &U : V->uses()) {
    User *To = U.getUser();
    auto *I = dyn_cast<Instruction>(To);
    auto *Call = dyn_cast<CallBase>(To);
    if (I && isLeftAlone(*I->getFunction()) && !onlyHandsOn(U))
      return false;
    if (isa<Function>(V) || isa<GEPOperator, PHINode, SelectInst>(To))
      Sinks.push_back(To);
    else if (isa<ReturnInst>(To))
      Sinks.push_back(I->getFunction());
    else if (auto *Load = dyn_cast<LoadInst>(To); Load && Load->isSimple())
      Loads.push_back(Load);
    else if (Call && Call->getCalledFunction() && Call->isArgOperand(&U) &&
             U.getOperandNo() < Call->getCalledFunction()->arg_size())
      Sinks.push_back(Call->getCalledFunction()->getArg(U.getOperandNo()));
    else if (!isa<ICmpInst>(To))
      return false;
  }
  return true;
}

/// LLVM turns an index into a count of bytes, which goes up by a record's size.
int64_t knownFactor(Value &Index, const DataLayout &Layout) {
  using namespace PatternMatch;
  BinaryOperator *Next;
  Value *Start, *Step = nullptr;
  if (auto *Phi = dyn_cast<PHINode>(&Index);
      Phi && matchSimpleRecurrence(Phi, Next, Start, Step) &&
      match(Start, m_Zero()) && match(Next, m_NSWAdd(m_Value(), m_Value())))
    if (auto *Fixed = dyn_cast<ConstantInt>(Step);
        Fixed && Fixed->getValue().isSignedIntN(16))
      return Fixed->getSExtValue();
  unsigned Zeros = computeKnownBits(&Index, Layout).countMinTrailingZeros();
  return 1 << std::min(Zeros, 8u);
}

/// Returns where an element may lie, given where its base may.
Offsets advance(Offsets Base, const GEPOperator &Element,
                const DataLayout &Layout) {
  for (auto [Index, Scale] : termsOf(Element, Layout)) {
    if (!Index) {
      Base.First += Scale;
      continue;
    }
    int64_t Step = Scale * knownFactor(*Index, Layout);
    // Only the low bits outlast an overflow.
    Base.Stride =
        std::gcd(Base.Stride, Element.isInBounds() ? Step : Step & -Step);
  }
  return Base;
}

} // namespace

SmallVector<std::pair<Value *, int64_t>> termsOf(const GEPOperator &Element,
                                                 const DataLayout &Layout) {
  SmallVector<std::pair<Value *, int64_t>> Terms;
  for (auto At = gep_type_begin(Element); At != gep_type_end(Element); ++At) {
    auto *Fixed = dyn_cast<ConstantInt>(At.getOperand());
    if (StructType *Record = At.getStructTypeOrNull())
      Terms.push_back(
          {nullptr, Layout.getStructLayout(Record)->getElementOffset(
                        Fixed->getZExtValue())});
    else if (Fixed && Fixed->getValue().isSignedIntN(32))
      Terms.push_back(
          {nullptr, Fixed->getSExtValue() *
                        At.getSequentialElementStride(Layout).getFixedValue()});
    else
      Terms.push_back({At.getOperand(), At.getSequentialElementStride(Layout)});
  }
  return Terms;
}

std::optional<TableFamily> findFamily(GlobalVariable &Table,
                                      DenseSet<Value *> &Seen) {
  TableFamily Family;
  SetVector<Value *> Members;
  DenseMap<Value *, SmallVector<Value *, 2>> Sinks;
  Members.insert(&Table);
  for (size_t Next = 0; Next < Members.size(); ++Next) {
    Value *V = Members[Next];
    if (auto *Each = dyn_cast<GlobalVariable>(V)) {
      Each->removeDeadConstantUsers();
      Family.Tables.push_back(Each);
    }
    SmallVector<Value *> Sources;
    if (!Seen.insert(V).second || !listSources(V, Sources) ||
        !listSinks(V, Sinks[V], Family.Loads))
      return std::nullopt;
    for (Value *Other : concat<Value *>(Sources, Sinks[V]))
      if (!isa<ConstantPointerNull, UndefValue>(Other))
        Members.insert(Other);
  }

  // A stride only falls, each time to a divisor, so this soon ends.
  std::vector<Value *> Pending(Family.Tables.begin(), Family.Tables.end());
  for (Value *Each : Pending)
    Family.Pointers[Each] = {};
  while (!Pending.empty()) {
    Value *V = Pending.back();
    Pending.pop_back();
    for (Value *Sink : Sinks[V]) {
      Offsets New = Family.Pointers[V];
      if (auto *Element = dyn_cast<GEPOperator>(Sink))
        New = advance(New, *Element, Table.getDataLayout());
      auto [Entry, IsFirst] = Family.Pointers.insert({Sink, New});
      Offsets &Known = Entry->second;
      int64_t Stride =
          std::gcd(std::gcd(Known.Stride, New.Stride), Known.First - New.First);
      if (std::exchange(Known.Stride, Stride) != Stride || IsFirst)
        Pending.push_back(Sink);
    }
  }
  // Those that only null reaches have no offsets.
  if (Family.Pointers.size() != Members.size())
    return std::nullopt;
  return Family;
}

} // namespace compiler_opt
