#include "FunctionCopier.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/xxhash.h"
#include "llvm/Transforms/Utils/ValueMapper.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// Loads from a larger table are seldom folded, and it is slow to copy.
constexpr uint64_t MaxInitializerBytes = 512;

// What passes read. Other kinds may name globals, or places in the source.
constexpr unsigned CopiedMetadata[] = {
    LLVMContext::MD_tbaa,          LLVMContext::MD_tbaa_struct,
    LLVMContext::MD_prof,          LLVMContext::MD_range,
    LLVMContext::MD_fpmath,        LLVMContext::MD_invariant_load,
    LLVMContext::MD_alias_scope,   LLVMContext::MD_noalias,
    LLVMContext::MD_nontemporal,   LLVMContext::MD_nonnull,
    LLVMContext::MD_unpredictable, LLVMContext::MD_dereferenceable,
    LLVMContext::MD_align,         LLVMContext::MD_loop,
    LLVMContext::MD_noundef};

bool namesLabel(const Constant *C) {
  return isa<BlockAddress>(C) ||
         (!isa<GlobalValue>(C) && any_of(C->operand_values(), [](auto *Part) {
           return namesLabel(cast<Constant>(Part));
         }));
}

bool hasSmallValue(const GlobalVariable &G) {
  return G.isConstant() && G.hasDefinitiveInitializer() &&
         G.getParent()->getDataLayout().getTypeAllocSize(G.getValueType()) <=
             MaxInitializerBytes &&
         !namesLabel(G.getInitializer());
}

} // namespace

class FunctionCopier::Declarer final : public ValueMaterializer {
public:
  Declarer(FunctionCopier &Copier, Module &Target)
      : Copier(Copier), Target(Target) {}

  void copy(const Function &F, StringRef Name) {
    Function &Copy = *Function::Create(F.getFunctionType(), F.getLinkage(),
                                       F.getAddressSpace(), Name, &Target);
    copyTraits(F, Copy);
    Copy.setAlignment(F.getAlign());
    Copy.setMetadata(LLVMContext::MD_prof, F.getMetadata(LLVMContext::MD_prof));
    ValueToValueMapTy Map;
    for (auto [Old, New] : zip_equal(F.args(), Copy.args()))
      Map[&Old] = &New;
    for (const BasicBlock &Block : F) {
      auto *New = BasicBlock::Create(F.getContext(), "", &Copy);
      Map[&Block] = New;
      if (BlockAddress *Label = BlockAddress::lookup(&Block))
        Map[Label] = BlockAddress::get(New);
      for (const Instruction &I : Block) {
        Instruction *Clone = I.clone();
        Clone->insertInto(New, New->end());
        Clone->dropUnknownNonDebugMetadata(CopiedMetadata);
        Map[&I] = Clone;
      }
    }
    stripDebugInfo(Copy);
    ValueMapper Mapper(Map, RF_NoModuleLevelChanges, nullptr, this);
    for (Instruction &I : instructions(Copy))
      Mapper.remapInstruction(I);
    if (F.hasPersonalityFn())
      Copy.setPersonalityFn(Mapper.mapConstant(*F.getPersonalityFn()));
    while (!Unfilled.empty()) {
      auto [Old, New] = Unfilled.pop_back_val();
      New->setInitializer(Mapper.mapConstant(*Old->getInitializer()));
    }
  }

private:
  Value *materialize(Value *V) override {
    // One in another function.
    if (auto *Label = dyn_cast<BlockAddress>(V))
      V = Label->getFunction();
    auto *G = dyn_cast<GlobalValue>(V);
    if (!G)
      return nullptr;
    std::string Name = Copier.nameOf(*G);
    GlobalValue *Known = Target.getNamedValue(Name);
    return Known ? Known : &declare(*G, Name);
  }

  GlobalValue &declare(const GlobalValue &G, StringRef Name) {
    GlobalValue::LinkageTypes Linkage = G.hasExternalWeakLinkage()
                                            ? GlobalValue::ExternalWeakLinkage
                                            : GlobalValue::ExternalLinkage;
    if (auto *Type = dyn_cast<FunctionType>(G.getValueType()))
      return copyTraits(G, *Function::Create(Type, Linkage, G.getAddressSpace(),
                                             Name, &Target));
    const auto *Old = dyn_cast<GlobalVariable>(&G);
    auto *New = new GlobalVariable(
        Target, G.getValueType(), Old && Old->isConstant(), Linkage, nullptr,
        Name, nullptr, G.getThreadLocalMode(), G.getAddressSpace());
    New->setAlignment(G.getPointerAlignment(Target.getDataLayout()));
    if (Old && hasSmallValue(*Old)) {
      New->setLinkage(GlobalValue::AvailableExternallyLinkage);
      Unfilled.push_back({Old, New});
    }
    return copyTraits(G, *New);
  }

  static GlobalValue &copyTraits(const GlobalValue &From, GlobalValue &To) {
    To.setVisibility(From.getVisibility());
    To.setDSOLocal(From.isDSOLocal());
    To.setUnnamedAddr(From.getUnnamedAddr());
    if (const auto *F = dyn_cast<Function>(&From)) {
      cast<Function>(To).setAttributes(F->getAttributes());
      cast<Function>(To).setCallingConv(F->getCallingConv());
    }
    return To;
  }

  FunctionCopier &Copier;
  Module &Target;
  SmallVector<std::pair<const GlobalVariable *, GlobalVariable *>> Unfilled;
};

SmallString<0> FunctionCopier::write(ArrayRef<const Function *> Bodies) {
  return write(Bodies, /*WithFlags=*/true);
}

SmallString<0> FunctionCopier::write(ArrayRef<const Function *> Bodies,
                                     bool WithFlags) {
  Module Target("", Source.getContext());
  Target.setDataLayout(Source.getDataLayout());
  Target.setTargetTriple(Source.getTargetTriple());
  SmallVector<Module::ModuleFlagEntry> Flags;
  if (WithFlags)
    Source.getModuleFlagsMetadata(Flags);
  for (auto [Behavior, Key, Value] : Flags)
    if (!is_contained({"CG Profile", "Debug Info Version"}, Key->getString()))
      Target.addModuleFlag(Behavior, Key->getString(), Value);
  Declarer Declare(*this, Target);
  for (auto [Index, F] : enumerate(Bodies))
    Declare.copy(*F, bodyName(Index));
  SmallString<0> Bitcode;
  BitcodeWriter Writer(Bitcode);
  Writer.writeModule(Target);
  Writer.writeStrtab();
  return Bitcode;
}

std::string FunctionCopier::bodyName(size_t Index) {
  return "compiler_opt.body." + utostr(Index);
}

uint64_t FunctionCopier::fingerprint(const Function &F) {
  uint64_t &Hash = Fingerprints[&F];
  if (!Hash)
    Hash = xxh3_64bits(write(&F, /*WithFlags=*/false));
  return Hash;
}

/// A literal goes by its content, since an edit to any file renumbers them all.
std::string FunctionCopier::nameOf(const GlobalValue &G) {
  if (const auto *Data = dyn_cast<GlobalVariable>(&G);
      Data && G.hasPrivateLinkage() && Data->isConstant())
    if (auto *Text = dyn_cast<ConstantDataSequential>(Data->getInitializer()))
      return "compiler_opt.literal." +
             utohexstr(xxh3_64bits(Text->getRawDataValues())) + "." +
             utostr(Text->getElementByteSize()) + "." +
             utostr(G.getPointerAlignment(Source.getDataLayout()).value());
  if (G.hasName())
    return G.getName().str();
  if (Unnamed.empty())
    for (const GlobalValue &Each : Source.global_values())
      if (!Each.hasName())
        Unnamed.try_emplace(&Each, Unnamed.size());
  return "compiler_opt.unnamed." + utostr(Unnamed.lookup(&G));
}

} // namespace compiler_opt
