#include "MergedBody.h"
#include "llvm/Config/llvm-config.h"
#if LLVM_VERSION_MAJOR >= 21
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

namespace compiler_opt {

/// Each call stays direct. A pointer would hide it from checks of the stack,
/// and bind an import early.
static void callInTurn(CallInst &Call, ArrayRef<Constant *> Callees,
                       Value &Member) {
  BasicBlock *Before = Call.getParent(),
             *After = Before->splitBasicBlock(&Call);
  Before->getTerminator()->eraseFromParent();
  IRBuilder<> Builder(&Call);
  PHINode *Result =
      Call.use_empty() ? nullptr : Builder.CreatePHI(Call.getType(), 2);
  DenseMap<Constant *, BasicBlock *> Blocks;
  for (Constant *Callee : Callees) {
    BasicBlock *&Block = Blocks[Callee];
    if (Block)
      continue;
    Block =
        BasicBlock::Create(Call.getContext(), "", Call.getFunction(), After);
    Builder.SetInsertPoint(Block);
    CallInst *Own = Builder.Insert(cast<CallInst>(Call.clone()));
    Own->setCalledOperand(Callee);
    Builder.CreateBr(After);
    if (Result)
      Result->addIncoming(Own, Block);
  }
  Builder.SetInsertPoint(Before);
  SwitchInst *Choice = Builder.CreateSwitch(&Member, Blocks[Callees.front()]);
  for (auto [Number, Callee] : enumerate(Callees))
    if (Callee != Callees.front())
      Choice->addCase(Builder.getInt32(Number), Blocks[Callee]);
  if (Result)
    Call.replaceAllUsesWith(Result);
  Call.eraseFromParent();
}

Function &createMerged(const AlikeFunctions &Set) {
  Function &First = *Set.Members.front();
  SmallVector<Type *> Parameters(First.getFunctionType()->params());
  for (const auto &[Column, Places] : Set.Constants)
    Parameters.push_back(Column.front()->getType());
  if (!Set.Callees.empty())
    Parameters.push_back(Type::getInt32Ty(First.getContext()));
  Function &Merged = *Function::Create(
      FunctionType::get(First.getReturnType(), Parameters, false),
      GlobalValue::InternalLinkage, First.getName() + ".merged",
      First.getParent());
  ValueToValueMapTy Map;
  for (auto [Old, New] : zip_first(First.args(), Merged.args()))
    Map[&Old] = &New;
  SmallVector<ReturnInst *> Returns;
  CloneFunctionInto(&Merged, &First, Map,
                    CloneFunctionChangeType::LocalChangesOnly, Returns);
  for (const Function *Member : Set.Members)
    keepCommonPromises(Merged, *Member);
  // What was a variable's name may now be an argument.
  Merged.removeFnAttr(Attribute::Memory);
  Merged.setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
  Merged.eraseMetadata(LLVMContext::MD_type);

  auto Instructions = to_vector(make_pointer_range(instructions(Merged)));
  Argument *Next = Merged.arg_begin() + First.arg_size();
  for (const auto &[Column, Places] : Set.Constants) {
    for (auto [Index, Operand] : Places)
      Instructions[Index]->setOperand(Operand, Next);
    ++Next;
  }
  for (const auto &[Column, Places] : Set.Callees)
    for (auto [Index, Operand] : Places)
      callInTurn(*cast<CallInst>(Instructions[Index]), Column, *Next);
  return Merged;
}

void forwardToMerged(Function &Thunk, Function &Merged,
                     const AlikeFunctions &Set, unsigned Member) {
  for (BasicBlock &Block : Thunk)
    Block.dropAllReferences();
  Thunk.erase(Thunk.begin(), Thunk.end());
  Thunk.setPersonalityFn(nullptr);
  LLVMContext &Context = Thunk.getContext();
  IRBuilder<> Builder(BasicBlock::Create(Context, "", &Thunk));
  if (DISubprogram *Info = Thunk.getSubprogram())
    Builder.SetCurrentDebugLocation(
        DILocation::get(Context, Info->getScopeLine(), 0, Info));
  SmallVector<Value *> Arguments(make_pointer_range(Thunk.args()));
  for (const auto &[Column, Places] : Set.Constants)
    Arguments.push_back(Column[Member]);
  if (!Set.Callees.empty())
    Arguments.push_back(Builder.getInt32(Member));
  CallInst *Call = Builder.CreateCall(&Merged, Arguments);
  Call->setCallingConv(Merged.getCallingConv());
  Call->setAttributes(Merged.getAttributes().removeFnAttributes(Context));
  Call->setTailCall();
  Call->getType()->isVoidTy() ? Builder.CreateRetVoid()
                              : Builder.CreateRet(Call);
}

} // namespace compiler_opt
#endif
