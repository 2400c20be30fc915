// Gives Rust (src/ir/edit.rs) the edits and diagnostics that LLVM's C interface lacks.

#include "llvm/Analysis/CaptureTracking.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Scalar/ADCE.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/InstSimplifyPass.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/Local.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"
#include "llvm/Transforms/Utils/PromoteMemToReg.h"

using namespace llvm;

extern "C" {

// Copies blocks in place. Instruction for instruction, each copy uses the copies of what its original uses.
void forerun_clone_blocks(BasicBlock *const *Blocks, size_t Count, BasicBlock **Copies) {
  ValueToValueMapTy Map;
  for (size_t I = 0; I < Count; ++I)
    Map[Blocks[I]] = Copies[I] = CloneBasicBlock(Blocks[I], Map, ".plain", Blocks[I]->getParent());
  remapInstructionsInBlocks(SmallVector<BasicBlock *>(Copies, Copies + Count), Map);
}

BasicBlock *forerun_split_before(Instruction *I) { return I->getParent()->splitBasicBlock(I->getIterator()); }

// A new block through which these predecessors reach `Block`; null if the edges cannot be split.
BasicBlock *forerun_split_predecessors(BasicBlock *Block, BasicBlock *const *From, size_t Count) {
  return Block->isEHPad() ? nullptr : SplitBlockPredecessors(Block, ArrayRef(From, Count), ".left");
}

// It goes at the very start, so that no debug record comes before it.
PHINode *forerun_new_phi(BasicBlock *Block, Type *T) {
  PHINode *Phi = PHINode::Create(T, 2);
  Phi->insertInto(Block, Block->begin());
  return Phi;
}

void forerun_set_incoming(PHINode *Phi, unsigned Index, Value *V, BasicBlock *Block) {
  Phi->setIncomingValue(Index, V);
  Phi->setIncomingBlock(Index, Block);
}

// A copy that assumes nothing of its operands, since it will be given values that the original never sees.
Instruction *forerun_copy_without_assumptions(Instruction *I) {
  Instruction *Copy = I->clone();
  Copy->dropPoisonGeneratingAnnotations();
  Copy->dropUBImplyingAttrsAndMetadata();
  Copy->setDebugLoc(DebugLoc());
  return Copy;
}

// Keeps a select from becoming a branch, which data in random order would often mispredict.
void forerun_mark_unpredictable(Instruction *Select) {
  Select->setMetadata(LLVMContext::MD_unpredictable, MDBuilder(Select->getContext()).createUnpredictable());
}

// Adds the constant part of an address computation to `Offset`; false if it has another part.
bool forerun_constant_offset(GetElementPtrInst *Address, int64_t *Offset) {
  const DataLayout &Layout = Address->getModule()->getDataLayout();
  APInt Sum(Layout.getIndexTypeSizeInBits(Address->getType()), 0);
  if (!Address->accumulateConstantOffset(Layout, Sum))
    return false;
  *Offset = Sum.getSExtValue();
  return true;
}

// Code that is added at the end of a block takes the place in the source of what stands there.
void forerun_position(IRBuilder<> *Builder, BasicBlock *Block, Instruction *Before) {
  Before ? Builder->SetInsertPoint(Before) : Builder->SetInsertPoint(Block);
  DISubprogram *Scope = Block->getParent()->getSubprogram();
  if (!Scope)
    Builder->SetCurrentDebugLocation(DebugLoc());
  else if (DILocation *Place = Builder->getCurrentDebugLocation(); !Place || Place->getInlinedAtScope()->getSubprogram() != Scope)
    Builder->SetCurrentDebugLocation(DILocation::get(Scope->getContext(), 0, 0, Scope));
}

void forerun_set_weights(Instruction *Branch, uint32_t Taken, uint32_t NotTaken) {
  Branch->setMetadata(LLVMContext::MD_prof, MDBuilder(Branch->getContext()).createBranchWeights(Taken, NotTaken));
}

void forerun_keep_rolled(Instruction *Branch) {
  LLVMContext &Context = Branch->getContext();
  MDNode *Hint = MDNode::get(Context, MDString::get(Context, "llvm.loop.unroll.disable"));
  MDNode *Loop = MDNode::getDistinct(Context, {nullptr, Hint});
  Loop->replaceOperandWith(0, Loop);
  Branch->setMetadata(LLVMContext::MD_loop, Loop);
}

// Marks the calls that cannot reach this frame, as LLVM would later. By then our code may have taken the address
// of a local, and LLVM would no longer turn a call at the function's end into a jump.
void forerun_mark_tail_calls(Function *F) {
  auto escapes = [](const Instruction &I) {
#if LLVM_VERSION_MAJOR >= 21
    return isa<AllocaInst>(I) && PointerMayBeCaptured(&I, true);
#else
    return isa<AllocaInst>(I) && PointerMayBeCaptured(&I, true, true);
#endif
  };
  auto mayBeLocal = [](const Use &Argument) {
    SmallVector<const Value *> Objects;
    if (Argument->getType()->isPointerTy())
      getUnderlyingObjects(Argument, Objects, nullptr, 0);
    return any_of(Objects, [](const Value *Object) { return isa<AllocaInst>(Object); });
  };
  if (F->hasOptNone() || F->getFnAttribute("disable-tail-calls").getValueAsBool() ||
      F->getAttributes().hasAttrSomewhere(Attribute::ByVal) || any_of(instructions(*F), escapes))
    return;
  for (Instruction &I : instructions(*F))
    if (auto *Call = dyn_cast<CallInst>(&I); Call && !isa<IntrinsicInst>(Call) && !Call->hasOperandBundles() &&
                                             Call->getTailCallKind() == CallInst::TCK_None &&
                                             none_of(Call->args(), mayBeLocal))
      Call->setTailCall();
}

void forerun_add_constructor(Module *M, Function *F, int Priority) { appendToGlobalCtors(*M, F, Priority); }

// Turns our variables into registers and drops what we left unused: no pass does that before the vectoriser.
void forerun_tidy(Function *F, AllocaInst *const *Variables, size_t Count, ModuleAnalysisManager *Manager) {
  removeUnreachableBlocks(*F);
  DominatorTree Dominators(*F);
  PromoteMemToReg(ArrayRef(Variables, Count), Dominators);
  auto &Functions = Manager->getResult<FunctionAnalysisManagerModuleProxy>(*F->getParent()).getManager();
  Functions.invalidate(*F, PreservedAnalyses::none());
  if (F->hasOptNone())
    return;
  Functions.invalidate(*F, InstSimplifyPass().run(*F, Functions));
  Functions.invalidate(*F, EarlyCSEPass().run(*F, Functions));
  Functions.invalidate(*F, ADCEPass().run(*F, Functions));
  // It leaves dead blocks behind, whose branches would keep a loop from being extracted.
  removeUnreachableBlocks(*F);
  Functions.invalidate(*F, PreservedAnalyses::none());
}

// `Kind` is a `Remark` of src/ir/edit.rs.
void forerun_remark(Instruction *At, unsigned Kind, const char *Text, size_t Length) {
  auto emit = [&](DiagnosticInfoIROptimization &&Remark) {
    Remark << StringRef(Text, Length);
    At->getContext().diagnose(Remark);
  };
  if (Kind == 0)
    emit(OptimizationRemark("forerun", "Prefetched", At));
  else if (Kind == 1)
    emit(OptimizationRemarkMissed("forerun", "Refused", At));
  else
    emit(OptimizationRemarkAnalysis("forerun", "Routine", At));
}

} // extern "C"
