#include "Fingerprint.h"
#include "Keys.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Operator.h"

using namespace llvm;

namespace compiler_opt {
namespace {

template <typename... Parts> void add(uint64_t &Hash, Parts... Values) {
  ((Hash = mix(Hash, uint64_t(Values))), ...);
}

/// One word holds a value's alignment, ordering, predicate, calling convention
/// and tail-call kind, whichever it has.
struct PackedFields : Value {
  static unsigned of(const Value &V) {
    return (V.*&PackedFields::getSubclassDataFromValue)();
  }
};

uint64_t ofBits(const APInt &Bits) {
  return xxh3_64bits(
      ArrayRef(reinterpret_cast<const uint8_t *>(Bits.getRawData()),
               Bits.getNumWords() * sizeof(uint64_t)));
}

} // namespace

uint64_t Fingerprinter::operator()(const Function &F) {
  Numbers.clear();
  for (const Argument &A : F.args())
    ofValue(&A);
  uint64_t Hash = ofValue(&F);
  for (const Value *Extra : F.operands())
    add(Hash, ofValue(Extra));
  add(Hash, ofMetadata(F.getMetadata(LLVMContext::MD_prof)));
  for (const BasicBlock &Block : F) {
    add(Hash, ofValue(&Block), Block.hasAddressTaken());
    for (const Instruction &I : Block)
      if (!I.isDebugOrPseudoInst())
        add(Hash, ofValue(&I), ofInstruction(I));
  }
  return Hash;
}

uint64_t Fingerprinter::ofInstruction(const Instruction &I) {
  uint64_t Hash = I.getOpcode();
  add(Hash, ofType(I.getType()), I.getRawSubclassOptionalData(),
      PackedFields::of(I));
  for (const Value *Operand : I.operands())
    add(Hash, ofValue(Operand));
  if (const auto *Call = dyn_cast<CallBase>(&I)) {
    add(Hash, ofAttributes(Call->getAttributes()),
        ofType(Call->getFunctionType()));
    for (const auto &Bundle : Call->bundle_op_infos())
      add(Hash, xxh3_64bits(Bundle.Tag->first()), Bundle.Begin);
  } else if (const auto *Address = dyn_cast<GetElementPtrInst>(&I)) {
    add(Hash, ofType(Address->getSourceElementType()));
  } else if (const auto *Phi = dyn_cast<PHINode>(&I)) {
    for (const BasicBlock *From : Phi->blocks())
      add(Hash, ofValue(From));
  } else if (const auto *Switch = dyn_cast<SwitchInst>(&I)) {
    // From LLVM 22 on, these are not operands.
    for (const auto &Case : Switch->cases())
      add(Hash, ofValue(Case.getCaseValue()));
  } else if (const auto *Slot = dyn_cast<AllocaInst>(&I)) {
    add(Hash, ofType(Slot->getAllocatedType()));
  } else if (const auto *Shuffle = dyn_cast<ShuffleVectorInst>(&I)) {
    add(Hash, ofValue(Shuffle->getShuffleMaskForBitcode()));
  } else if (isa<ExtractValueInst, InsertValueInst>(I)) {
    const auto *Extract = dyn_cast<ExtractValueInst>(&I);
    for (unsigned Index : Extract ? Extract->getIndices()
                                  : cast<InsertValueInst>(I).getIndices())
      add(Hash, Index);
  } else if (std::optional<SyncScope::ID> Scope = getAtomicSyncScopeID(&I)) {
    add(Hash, *Scope);
  }
  SmallVector<std::pair<unsigned, MDNode *>, 4> Attached;
  I.getAllMetadataOtherThanDebugLoc(Attached);
  for (auto [Kind, Node] : Attached)
    add(Hash, Kind, ofMetadata(Node));
  return Hash;
}

uint64_t Fingerprinter::ofValue(const Value *V) {
  if (const auto *Wrapped = dyn_cast<MetadataAsValue>(V))
    return ofMetadata(Wrapped->getMetadata());
  if (const auto *Asm = dyn_cast<InlineAsm>(V)) {
    uint64_t Hash = xxh3_64bits(Asm->getAsmString());
    add(Hash, xxh3_64bits(Asm->getConstraintString()), Asm->hasSideEffects(),
        Asm->isAlignStack(), Asm->getDialect(), Asm->canThrow());
    return Hash;
  }
  const auto *C = dyn_cast<Constant>(V);
  if (!C)
    return Numbers.try_emplace(V, Numbers.size()).first->second;
  if (auto It = Known.find(C); It != Known.end())
    return It->second;
  const auto *G = dyn_cast<GlobalValue>(C);
  uint64_t Hash = G ? ofGlobal(*G) : ofConstant(C, /*IsInitializer=*/false);
  return Known[C] = Hash;
}

uint64_t Fingerprinter::ofGlobal(const GlobalValue &G) {
  uint64_t Hash = xxh3_64bits(G.getName());
  add(Hash, ofType(G.getValueType()), G.getLinkage(), G.getVisibility(),
      G.isDSOLocal(), G.getThreadLocalMode(), G.isDeclaration(),
      xxh3_64bits(G.getSection()));
  if (const auto *F = dyn_cast<Function>(&G))
    add(Hash, ofAttributes(F->getAttributes()), F->getCallingConv(),
        encode(F->getAlign()));
  if (const auto *Data = dyn_cast<GlobalVariable>(&G)) {
    add(Hash, Data->isConstant(), encode(Data->getAlign()));
    if (Data->isConstant() && Data->hasInitializer())
      add(Hash, ofConstant(Data->getInitializer(), /*IsInitializer=*/true));
  }
  return Hash;
}

uint64_t Fingerprinter::ofConstant(const Constant *C, bool IsInitializer) {
  uint64_t Hash = C->getValueID();
  add(Hash, ofType(C->getType()), C->getRawSubclassOptionalData());
  if (isa<GlobalValue>(C))
    return mix(Hash, xxh3_64bits(C->getName()));
  if (const auto *Number = dyn_cast<ConstantInt>(C))
    return mix(Hash, ofBits(Number->getValue()));
  if (const auto *Real = dyn_cast<ConstantFP>(C))
    return mix(Hash, ofBits(Real->getValueAPF().bitcastToAPInt()));
  if (const auto *Data = dyn_cast<ConstantDataSequential>(C))
    return mix(Hash, xxh3_64bits(Data->getRawDataValues()));
  if (const auto *Label = dyn_cast<BlockAddress>(C)) {
    const BasicBlock &Block = *Label->getBasicBlock();
    return mix(Hash,
               std::distance(Block.getParent()->begin(), Block.getIterator()));
  }
  add(Hash, Operator::getOpcode(C));
  if (const auto *Address = dyn_cast<GEPOperator>(C))
    add(Hash, ofType(Address->getSourceElementType()));
  // Initializers can refer to each other, so there a global is only its name.
  for (const Value *Part : C->operands())
    add(Hash,
        IsInitializer ? ofConstant(cast<Constant>(Part), true) : ofValue(Part));
  return Hash;
}

uint64_t Fingerprinter::ofMetadata(const Metadata *MD) {
  if (const auto *Text = dyn_cast_or_null<MDString>(MD))
    return xxh3_64bits(Text->getString());
  if (const auto *Wrapped = dyn_cast_or_null<ValueAsMetadata>(MD))
    return ofValue(Wrapped->getValue());
  // What is left, other than tuples, is debug information.
  const auto *Tuple = dyn_cast_or_null<MDTuple>(MD);
  if (!Tuple)
    return 0;
  auto [Entry, IsNew] = Numbers.try_emplace(MD, Numbers.size());
  uint64_t Hash = Entry->second;
  if (IsNew)
    for (const Metadata *Part : Tuple->operands())
      add(Hash, ofMetadata(Part));
  return Hash;
}

uint64_t Fingerprinter::ofAttributes(AttributeList List) {
  uint64_t &Hash = Known[List.getRawPointer()];
  if (!Hash)
    for (unsigned Index : List.indexes())
      add(Hash, xxh3_64bits(List.getAsString(Index)));
  return Hash;
}

uint64_t Fingerprinter::ofType(Type *T) {
  uint64_t &Hash = Known[T];
  if (!Hash) {
    std::string Text;
    raw_string_ostream(Text) << *T;
    Hash = xxh3_64bits(Text);
  }
  return Hash;
}

} // namespace compiler_opt
