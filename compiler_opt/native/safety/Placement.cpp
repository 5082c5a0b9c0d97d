#include "Placement.h"
#include "BuildContext.h"
#include "Keys.h"
#include "LinkerScript.h"
#include "Server.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace compiler_opt {
namespace {

/// Clang's own choice for the constructors of globals.
constexpr StringRef StartUpSection = ".text.startup";

/// ThinLTO has the scripts at hand, but its cache would not notice their edits.
bool mayHaveUnseenScript(const Module &M) {
  if (request()->IgnoresPlacement ||
      request()->commonChoice("placement") == "default" ||
      !Triple(M.getTargetTriple()).isOSBinFormatELF())
    return false;
  if (stage() == Stage::Compile)
    return isFreestanding(M);
  const LinkerScripts &Scripts = LinkerScripts::ofThisLink();
  return !Scripts.areKnown() ||
         (stage() == Stage::ThinLink &&
          (Scripts.placeSections() || isFreestanding(M)));
}

// ThinLTO runs a pipeline per thread.
thread_local bool HasUnseenScript = false, IsUnknown = false;

} // namespace

bool isFreestanding(const Module &M) {
  Triple Target(M.getTargetTriple());
  bool HasProcesses = Target.isOSLinux() || Target.isOSFreeBSD() ||
                      Target.isOSNetBSD() || Target.isOSOpenBSD() ||
                      Target.isOSFuchsia() || Target.isOSSolaris();
  // Boot loaders and kernels borrow a system's triple, with -ffreestanding.
  return !HasProcesses || M.getCodeModel() == CodeModel::Kernel ||
         any_of(M, [](const Function &F) {
           return F.hasFnAttribute("no-builtins");
         });
}

void notePlacement(const Module &M) {
  HasUnseenScript = mayHaveUnseenScript(M);
  std::string File = fileName(M);
  IsUnknown = HasUnseenScript &&
              (stage() == Stage::MergedLink ||
               (request()->fileChoice(File, "placement") != "default" &&
                !is_contained(request()->VouchedFiles, File)));
  if (!HasUnseenScript || !output() || request()->Purpose != Mode::List ||
      stage() == Stage::MergedLink)
    return;
  output()->addWord(tables::PlacementFile, File);
  for (const GlobalObject &Object : M.global_objects())
    if (!Object.isDeclarationForLinker() && !Object.hasSection())
      output()->addWord(tables::PlacementSymbols,
                        GlobalValue::dropLLVMManglingEscape(Object.getName()));
}

bool isPlaced(const GlobalObject &Object) {
  const auto *F = dyn_cast<Function>(&Object);
  if (Object.hasSection() && Object.getSection() != StartUpSection)
    return true;
  if (F && F->hasFnAttribute("implicit-section-name"))
    return true;
  if (stage() == Stage::Compile)
    return false;
  const LinkerScripts &Scripts = LinkerScripts::ofThisLink();
  if (!Scripts.placeSections())
    return false;
  if (Object.hasSection())
    return Scripts.singleOut(StartUpSection, ".text");
  StringRef Name = GlobalValue::dropLLVMManglingEscape(Object.getName());
  auto IsNamedIn = [&](StringRef Class, StringRef Kind = "") {
    return Scripts.singleOut((Class + Kind + "." + Name).str(), Class);
  };
  if (!F)
    return any_of(ArrayRef<StringRef>{".rodata", ".data", ".bss", ".srodata",
                                      ".sdata", ".sbss", ".data.rel.ro"},
                  IsNamedIn);
  return IsNamedIn(".text") ||
         (F->hasFnAttribute(Attribute::Cold) &&
          IsNamedIn(".text", ".unlikely")) ||
         (F->hasFnAttribute(Attribute::Hot) && IsNamedIn(".text", ".hot"));
}

bool isPlacementUnknown() { return IsUnknown; }

bool isImportOfUnknownPlace(const Function &F) {
  return stage() == Stage::ThinLink && F.hasAvailableExternallyLinkage() &&
         HasUnseenScript;
}

void pinPlaced(Module &M) {
  SetVector<GlobalValue *> Variables;
  auto Pin = [&](Value *Pointer) {
    if (auto *Variable = dyn_cast<GlobalVariable>(getUnderlyingObject(Pointer));
        Variable && !Variable->isDeclarationForLinker() &&
        !Variable->hasPrivateLinkage() && !Variable->hasSection())
      Variables.insert(Variable);
  };
  for (GlobalVariable &Variable : M.globals())
    if (!Variable.getName().starts_with("llvm.") && isPlaced(Variable))
      Pin(&Variable);
  for (Function &F : M) {
    if (F.isDeclarationForLinker() || !isPlaced(F))
      continue;
    F.addFnAttr("nooutline");
    for (Instruction &I : instructions(F))
      for_each(I.operand_values(), Pin);
  }
  if (!Variables.empty())
    appendToCompilerUsed(M, Variables.getArrayRef());
}

} // namespace compiler_opt
