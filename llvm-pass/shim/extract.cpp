// Copies a function, or moves a part of it into a function of its own, for Rust (src/ir/edit.rs).
//
// Registers are allocated for a function as a whole. A copy of a loop that needs many makes the other
// loops spill, and the prologue save more, even when that copy never runs.

#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/CodeExtractor.h"
#include "llvm/Transforms/Utils/PromoteMemToReg.h"

using namespace llvm;

namespace {

// Whether an instruction would mean something else in another frame, or among fewer known objects.
bool mustStay(const Instruction &I) {
  if (isa<ReturnInst, ResumeInst>(I) || I.isLifetimeStartOrEnd())
    return true;
  const auto *Call = dyn_cast<IntrinsicInst>(&I);
  return Call && is_contained({Intrinsic::returnaddress, Intrinsic::addressofreturnaddress, Intrinsic::frameaddress,
                               Intrinsic::sponentry, Intrinsic::stacksave, Intrinsic::stackrestore,
                               Intrinsic::objectsize, Intrinsic::is_constant},
                              Call->getIntrinsicID());
}

// x86-64 returns a third such value on the x87 stack, which quiets signalling NaNs and clashes with MMX.
bool isSmallFloat(Type *T) {
  return T->isFPOrFPVectorTy() && !T->isScalableTy() && T->getPrimitiveSizeInBits().getFixedValue() <= 64;
}

bool holdsSmallFloat(Type *T) { return T->isAggregateType() ? any_of(T->subtypes(), holdsSmallFloat) : isSmallFloat(T); }

// Whether a value could not be returned, unchanged, among others.
bool cannotReturn(const Instruction &I) {
  return I.getType()->isScalableTy() || (I.getType()->isAggregateType() && holdsSmallFloat(I.getType()));
}

Type *returnedAs(Type *T) {
  return isSmallFloat(T) ? Type::getIntNTy(T->getContext(), T->getPrimitiveSizeInBits().getFixedValue()) : T;
}

// As an argument, the address of a thread-local variable would be computed on the caller's other paths too.
void recomputeThreadAddresses(ArrayRef<BasicBlock *> Blocks) {
  for (BasicBlock *Block : Blocks)
    for (Instruction &User : *Block)
      for (Use &Operand : User.operands())
        if (auto *Address = dyn_cast<IntrinsicInst>(Operand);
            Address && Address->getIntrinsicID() == Intrinsic::threadlocal_address && !isa<PHINode>(User))
          Operand.set(IRBuilder<>(&User).Insert(Address->clone()));
}

void promote(Function &F, ArrayRef<AllocaInst *> Cells) {
  DominatorTree Dominators(F);
  PromoteMemToReg(Cells, Dominators);
}

// CodeExtractor passes results through the caller's locals. Taking their addresses would give every call
// of the caller a stack protector, so they are returned instead.
Function *returnResults(Function *Old, unsigned InputCount) {
  auto *Call = cast<CallInst>(Old->user_back());
  SmallVector<Value *> Inputs(Call->arg_begin(), Call->arg_begin() + InputCount);
  SmallVector<AllocaInst *> Outside, Inside;
  SmallVector<Type *> Fields;
  for (Value *Output : drop_begin(Call->args(), InputCount)) {
    Outside.push_back(cast<AllocaInst>(Output));
    Fields.push_back(returnedAs(Outside.back()->getAllocatedType()));
  }
  if (!Call->getType()->isVoidTy())
    Fields.push_back(Call->getType()); // Which exit was taken.

  auto *Results = StructType::get(Old->getContext(), Fields);
  auto *Signature = FunctionType::get(Results, Old->getFunctionType()->params().take_front(InputCount), false);
  Function *New = Function::Create(Signature, GlobalValue::InternalLinkage, "", Old->getParent());
  New->copyAttributesFrom(Old);
  New->setAttributes(AttributeList::get(Old->getContext(), Old->getAttributes().getFnAttrs(), {}, {}));
  New->copyMetadata(Old, 0);
  New->takeName(Old);
  New->splice(New->begin(), Old);

  IRBuilder<> Builder(&New->front(), New->front().begin());
  for (Argument &Parameter : Old->args()) {
    unsigned Index = Parameter.getArgNo();
    if (Index >= InputCount)
      Inside.push_back(Builder.CreateAlloca(Outside[Index - InputCount]->getAllocatedType()));
    Parameter.replaceAllUsesWith(Index < InputCount ? cast<Value>(New->getArg(Index)) : Inside.back());
  }
  for (BasicBlock &Block : *New) {
    auto *Return = dyn_cast<ReturnInst>(Block.getTerminator());
    if (!Return)
      continue;
    Builder.SetInsertPoint(Return);
    Value *All = PoisonValue::get(Results);
    for (unsigned I = 0; I < Fields.size(); ++I) {
      Value *Result =
          I < Inside.size() ? Builder.CreateLoad(Inside[I]->getAllocatedType(), Inside[I]) : Return->getReturnValue();
      All = Builder.CreateInsertValue(All, Builder.CreateBitCast(Result, Fields[I]), I);
    }
    Builder.CreateRet(All);
    Return->eraseFromParent();
  }
  promote(*New, Inside);

  Builder.SetInsertPoint(Call);
  Function &Caller = *Call->getFunction();
  Value *All = Builder.CreateCall(New, Inputs);
  for (unsigned I = 0; I < Outside.size(); ++I)
    Builder.CreateStore(Builder.CreateBitCast(Builder.CreateExtractValue(All, I), Outside[I]->getAllocatedType()),
                        Outside[I]);
  if (Fields.size() > Outside.size())
    Call->replaceAllUsesWith(Builder.CreateExtractValue(All, Outside.size()));
  Call->eraseFromParent();
  Old->eraseFromParent();
  promote(Caller, Outside);
  return New;
}

} // namespace

// Lets the linker drop a private function with its owner. ThinLTO may inline an owner that it drops, and then
// still needs the rest; clang sets this flag on every module that it prepares for ThinLTO.
static void discardTogether(Function &Private, Function &Owner) {
  Private.setComdat(Owner.getParent()->getModuleFlag("EnableSplitLTOUnit") ? nullptr : Owner.getComdat());
}

extern "C" Function *forerun_clone_function(Function *F, const char *Suffix) {
  ValueToValueMapTy Map;
  Function *Copy = CloneFunction(F, Map);
  Copy->setName(F->getName() + Suffix);
  Copy->setLinkage(GlobalValue::InternalLinkage);
  discardTogether(*Copy, *F);
  return Copy;
}

// Moves `Start` and all that only it leads to. Null if that cannot be done, and then nothing has changed.
extern "C" Function *forerun_extract(BasicBlock *Start, const char *Suffix) {
  Function &Caller = *Start->getParent();
  DominatorTree Dominators(Caller);
  SmallVector<BasicBlock *> Blocks = {Start};
  for (BasicBlock &Block : Caller)
    if (&Block != Start && Dominators.isReachableFromEntry(&Block) && Dominators.dominates(Start, &Block))
      Blocks.push_back(&Block);
  auto has = [&](auto Test) { return any_of(Blocks, [&](BasicBlock *Block) { return any_of(*Block, Test); }); };
  auto feedsAwkwardPhi = [](const Instruction &I) {
    return I.isTerminator() &&
           any_of(successors(&I), [](const BasicBlock *Next) { return any_of(Next->phis(), cannotReturn); });
  };
  // The routine that grows a split stack keeps only the usual registers, going in and coming out.
  if (has(mustStay) || has(cannotReturn) || has(feedsAwkwardPhi) || Caller.hasFnAttribute("split-stack"))
    return nullptr;
  bool Throws = has([](const Instruction &I) { return I.mayThrow(); });

  recomputeThreadAddresses(Blocks);
  CodeExtractor Extractor(Blocks, &Dominators);
  SetVector<Value *> Inputs, Outputs;
  Function *Part = Extractor.extractCodeRegion(CodeExtractorAnalysisCache(Caller), Inputs, Outputs);
  if (!Part)
    return nullptr;
  Part = returnResults(Part, Inputs.size());
  Part->setName(Caller.getName() + Suffix);
  discardTogether(*Part, Caller);
  Part->setSection(Caller.getSection());
  Part->removeFnAttr(Attribute::AlwaysInline);
  Part->addFnAttr(Attribute::NoInline);
  // The caller then keeps its values where they are. An unwinder would restore only the usual registers.
  if (!Throws) {
    Part->setDoesNotThrow();
    Part->setCallingConv(CallingConv::PreserveMost);
    cast<CallInst>(Part->user_back())->setCallingConv(CallingConv::PreserveMost);
  }
  return Part;
}
