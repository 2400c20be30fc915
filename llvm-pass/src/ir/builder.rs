//! Writes new code into one function. A word is a 64-bit integer.

use std::cell::RefCell;
use std::ptr;

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{LLVMAtomicOrdering, LLVMAttributeFunctionIndex, LLVMTailCallKind};

use super::{Block, Function, Manager, Module, Opcode, Predicate, Type, Value, llvm};

unsafe extern "C" {
    fn forerun_position(builder: LLVMBuilderRef, block: Block, before: LLVMValueRef);
    fn forerun_copy_without_assumptions(instruction: Value) -> Value;
    fn forerun_mark_unpredictable(select: Value);
    fn forerun_new_phi(block: Block, ty: Type) -> Value;
    fn forerun_set_weights(branch: Value, taken: u32, not_taken: u32);
    fn forerun_tidy(function: Function, variables: *const Value, count: usize, manager: Manager);
}

const UNNAMED: *const std::ffi::c_char = c"".as_ptr();

/// How often a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likely {
    Rarely,
    /// Left to LLVM. On a latch, weights would be read as a trip count.
    Unknown,
    NearlyAlways,
}

/// A local variable. [`Builder::finish`] turns it into registers.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    cell: Value,
    ty: Type,
}

pub struct Builder {
    pub(super) raw: LLVMBuilderRef,
    context: LLVMContextRef,
    function: Function,
    variables: RefCell<Vec<Value>>,
    pub word: Type,
    pub pointer: Type,
}

impl Builder {
    pub fn new(function: Function) -> Self {
        let context = llvm!(LLVMGetTypeContext(function.value().ty().0));
        Self {
            raw: llvm!(LLVMCreateBuilderInContext(context)),
            context,
            function,
            variables: RefCell::default(),
            word: Type(llvm!(LLVMInt64TypeInContext(context))),
            pointer: Type(llvm!(LLVMPointerTypeInContext(context, 0))),
        }
    }

    /// Turns the variables into registers and removes dead code.
    ///
    /// # Safety
    /// Any variable, instruction or block of the function may be gone. Earlier handles of them may only be compared.
    pub unsafe fn finish(&self, manager: Manager) {
        let variables = self.variables.take();
        // SAFETY: the variables are this function's, and the caller has given up what this may delete.
        unsafe { forerun_tidy(self.function, variables.as_ptr(), variables.len(), manager) };
    }

    pub fn before(&self, instruction: Value) {
        llvm!(forerun_position(self.raw, instruction.block().expect("an instruction"), instruction.0));
    }

    pub fn at_end(&self, block: Block) {
        llvm!(forerun_position(self.raw, block, ptr::null_mut()));
    }

    pub fn current_block(&self) -> Block {
        Block::new(llvm!(LLVMGetInsertBlock(self.raw))).expect("the builder has a position")
    }

    pub fn new_block(&self) -> Block {
        Block(llvm!(LLVMAppendBasicBlockInContext(self.context, self.function.0, UNNAMED)))
    }

    /// Runs `write`, which may add blocks, at the end of an open block just before `instruction`.
    pub fn insert_before<T>(&self, instruction: Value, write: impl FnOnce() -> T) -> T {
        let first = instruction.block().expect("an instruction");
        let rest = instruction.split_before();
        // SAFETY: the split has only just made this jump, so there is no other handle of it.
        unsafe { first.terminator().erase() };
        self.before(instruction);
        self.at_end(first);
        let result = write();
        self.jump(rest);
        result
    }

    pub fn variable(&self, ty: Type) -> Variable {
        let builder = llvm!(LLVMCreateBuilderInContext(self.context));
        // The entry block is empty for a moment if it has just been split.
        let entry = self.function.entry().0;
        llvm!(LLVMPositionBuilder(builder, entry, LLVMGetFirstInstruction(entry)));
        let cell = Value(llvm!(LLVMBuildAlloca(builder, ty.0, UNNAMED)));
        llvm!(LLVMDisposeBuilder(builder));
        self.variables.borrow_mut().push(cell);
        Variable { cell, ty }
    }

    pub fn get(&self, variable: Variable) -> Value {
        Value(llvm!(LLVMBuildLoad2(self.raw, variable.ty.0, variable.cell.0, UNNAMED)))
    }

    pub fn set(&self, variable: Variable, value: Value) {
        assert_eq!(variable.ty, value.ty());
        llvm!(LLVMBuildStore(self.raw, value.0, variable.cell.0));
    }

    pub fn number(&self, value: u64) -> Value {
        self.word.constant(value)
    }

    pub fn truth(&self, value: bool) -> Value {
        Type(llvm!(LLVMInt1TypeInContext(self.context))).constant(value.into())
    }

    pub fn binary(&self, opcode: Opcode, left: Value, right: Value) -> Value {
        assert_eq!(left.ty(), right.ty());
        Value(llvm!(LLVMBuildBinOp(self.raw, opcode, left.0, right.0, UNNAMED)))
    }

    pub fn add(&self, left: Value, right: Value) -> Value {
        self.binary(Opcode::LLVMAdd, left, right)
    }

    pub fn sub(&self, left: Value, right: Value) -> Value {
        self.binary(Opcode::LLVMSub, left, right)
    }

    pub fn mul(&self, left: Value, right: Value) -> Value {
        self.binary(Opcode::LLVMMul, left, right)
    }

    pub fn and(&self, left: Value, right: Value) -> Value {
        self.binary(Opcode::LLVMAnd, left, right)
    }

    pub fn or(&self, left: Value, right: Value) -> Value {
        self.binary(Opcode::LLVMOr, left, right)
    }

    pub fn not(&self, value: Value) -> Value {
        Value(llvm!(LLVMBuildNot(self.raw, value.0, UNNAMED)))
    }

    pub fn compare(&self, predicate: Predicate, left: Value, right: Value) -> Value {
        assert_eq!(left.ty(), right.ty());
        Value(llvm!(LLVMBuildICmp(self.raw, predicate, left.0, right.0, UNNAMED)))
    }

    pub fn is_zero(&self, value: Value) -> Value {
        self.compare(Predicate::LLVMIntEQ, value, value.ty().zero())
    }

    pub fn is_positive(&self, value: Value) -> Value {
        self.compare(Predicate::LLVMIntSGT, value, value.ty().zero())
    }

    pub fn select(&self, condition: Value, yes: Value, no: Value) -> Value {
        assert_eq!(yes.ty(), no.ty());
        Value(llvm!(LLVMBuildSelect(self.raw, condition.0, yes.0, no.0, UNNAMED)))
    }

    /// A select that becomes a branch if it is predictable, so that its result need not wait for the condition.
    pub fn select_likely(&self, condition: Value, likely: Likely, yes: Value, no: Value) -> Value {
        weigh(self.select(condition, yes, no), likely)
    }

    /// The unsigned minimum.
    pub fn min(&self, left: Value, right: Value) -> Value {
        self.intrinsic("llvm.umin", left.ty(), &[left, right])
    }

    /// The unsigned maximum.
    pub fn max(&self, left: Value, right: Value) -> Value {
        self.intrinsic("llvm.umax", left.ty(), &[left, right])
    }

    /// A signed word, or one if it is less.
    pub fn at_least_one(&self, value: Value) -> Value {
        self.intrinsic("llvm.smax", self.word, &[value, self.number(1)])
    }

    /// The same word, of which the optimiser then knows nothing. It costs no instruction.
    pub fn conceal(&self, word: Value) -> Value {
        self.pure_assembly("", "=r,0", &[word])
    }

    /// About the stack pointer. Unlike LLVM's intrinsics for it, this forces no frame and may move to another function.
    pub fn stack_depth(&self, module: &Module) -> Value {
        let code = if module.target().starts_with("x86_64") { "movq %rsp, $0" } else { "mov $0, sp" };
        self.pure_assembly(code, "=r", &[])
    }

    /// Inline assembly that only computes a word from words.
    fn pure_assembly(&self, code: &str, constraints: &str, words: &[Value]) -> Value {
        let (mut arguments, count) = (Vec::from_iter(words.iter().map(|word| word.0)), words.len() as u32);
        let ty = llvm!(LLVMFunctionType(self.word.0, vec![self.word.0; words.len()].as_mut_ptr(), count, 0));
        let assembly = llvm!(LLVMGetInlineAsm(
            ty,
            code.as_ptr().cast(),
            code.len(),
            constraints.as_ptr().cast(),
            constraints.len(),
            0,
            0,
            llvm_sys::LLVMInlineAsmDialect::LLVMInlineAsmDialectATT,
            0
        ));
        let call = llvm!(LLVMBuildCall2(self.raw, ty, assembly, arguments.as_mut_ptr(), count, UNNAMED));
        // `memory` with the value zero is `memory(none)`.
        for name in ["memory", "nounwind", "willreturn"] {
            let attribute =
                llvm!(LLVMCreateEnumAttribute(self.context, super::handles::attribute_kind(name), 0));
            llvm!(LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, attribute));
        }
        Value(call)
    }

    pub fn freeze(&self, value: Value) -> Value {
        Value(llvm!(LLVMBuildFreeze(self.raw, value.0, UNNAMED)))
    }

    /// Truncates or extends an integer.
    pub fn resize(&self, value: Value, ty: Type, signed: bool) -> Value {
        Value(llvm!(LLVMBuildIntCast2(self.raw, value.0, ty.0, signed.into(), UNNAMED)))
    }

    pub fn to_word(&self, pointer: Value) -> Value {
        Value(llvm!(LLVMBuildPtrToInt(self.raw, pointer.0, self.word.0, UNNAMED)))
    }

    pub fn to_pointer(&self, word: Value) -> Value {
        Value(llvm!(LLVMBuildIntToPtr(self.raw, word.0, self.pointer.0, UNNAMED)))
    }

    /// An integer or a pointer, moved on by a word.
    pub fn move_on(&self, value: Value, by: Value) -> Value {
        if value.ty().is_pointer() {
            self.offset(value, by)
        } else {
            self.add(value, self.resize(by, value.ty(), true))
        }
    }

    /// A pointer some bytes on, which need not stay within its object.
    pub fn offset(&self, pointer: Value, mut bytes: Value) -> Value {
        Value(llvm!(LLVMBuildGEP2(
            self.raw,
            LLVMInt8TypeInContext(self.context),
            pointer.0,
            &mut bytes.0,
            1,
            UNNAMED
        )))
    }

    /// A pointer to a field.
    pub fn field(&self, pointer: Value, offset: usize) -> Value {
        self.offset(pointer, self.number(offset as u64))
    }

    /// Hides an access of ours from the sanitizers, which judge the program's.
    fn unsanitized(&self, access: LLVMValueRef) -> Value {
        Value(access).set_metadata("nosanitize");
        Value(access)
    }

    /// Hides an access to a word of the runtime's. The mark is lost where LLVM merges two accesses, and the
    /// thread sanitizer does not see a state pass to a new thread; but it finds no race between atomics.
    fn of_state(&self, access: LLVMValueRef) -> Value {
        if self.function.has_attribute("sanitize_thread") {
            llvm!(LLVMSetOrdering(access, LLVMAtomicOrdering::LLVMAtomicOrderingMonotonic));
        }
        self.unsanitized(access)
    }

    /// Reads the runtime's memory.
    pub fn load(&self, ty: Type, pointer: Value) -> Value {
        self.of_state(llvm!(LLVMBuildLoad2(self.raw, ty.0, pointer.0, UNNAMED)))
    }

    pub fn load_word(&self, pointer: Value, offset: usize) -> Value {
        self.load(self.word, self.field(pointer, offset))
    }

    /// Writes the runtime's memory.
    pub fn store_word(&self, pointer: Value, offset: usize, value: Value) -> Value {
        self.of_state(llvm!(LLVMBuildStore(self.raw, value.0, self.field(pointer, offset).0)))
    }

    /// Like [`Self::store_word`], but visible to other threads only after all earlier writes.
    pub fn publish_word(&self, pointer: Value, offset: usize, value: Value) {
        llvm!(LLVMSetOrdering(
            self.store_word(pointer, offset, value).0,
            LLVMAtomicOrdering::LLVMAtomicOrderingRelease
        ));
    }

    /// Reads the program's memory so that the optimiser can conclude nothing from the read.
    pub fn opaque_load(&self, ty: Type, address: Value) -> Value {
        let pointer = if address.ty().is_pointer() { address } else { self.to_pointer(address) };
        let load = self.unsanitized(llvm!(LLVMBuildLoad2(self.raw, ty.0, pointer.0, UNNAMED)));
        llvm!(LLVMSetVolatile(load.0, 1));
        llvm!(LLVMSetAlignment(load.0, 1));
        load
    }

    pub fn prefetch(&self, pointer: Value, write: bool) {
        let small = Type(llvm!(LLVMInt32TypeInContext(self.context)));
        let (keep_in_every_cache, data) = (small.constant(3), small.constant(1));
        let arguments = [pointer, small.constant(write.into()), keep_in_every_cache, data];
        self.unsanitized(self.intrinsic("llvm.prefetch", self.pointer, &arguments).0);
    }

    /// The address of this thread's copy of a thread-local variable.
    pub fn thread_local(&self, global: Value) -> Value {
        self.intrinsic("llvm.threadlocal.address", self.pointer, &[global])
    }

    pub(super) fn intrinsic(&self, name: &str, mut overload: Type, arguments: &[Value]) -> Value {
        let id = llvm!(LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len()));
        let declared =
            llvm!(LLVMGetIntrinsicDeclaration(LLVMGetGlobalParent(self.function.0), id, &mut overload.0, 1));
        self.call(Function(declared), arguments)
    }

    pub fn call(&self, callee: Function, arguments: &[Value]) -> Value {
        let mut arguments: Vec<_> = arguments.iter().map(|argument| argument.0).collect();
        let (ty, count) = (llvm!(LLVMGlobalGetValueType(callee.0)), arguments.len() as u32);
        let call = llvm!(LLVMBuildCall2(self.raw, ty, callee.0, arguments.as_mut_ptr(), count, UNNAMED));
        llvm!(LLVMSetInstructionCallConv(call, LLVMGetFunctionCallConv(callee.0)));
        Value(call)
    }

    /// Calls a function that has this one's signature with this one's arguments, and returns its result.
    /// `recurses` says whether the rest of this function may call itself.
    pub fn delegate_to(&self, callee: Function, recurses: bool) {
        let arguments = self.function.arguments();
        let call = self.call(callee, &arguments);
        // Attributes such as `byval` and `signext` are part of how arguments are passed.
        for index in (0..=arguments.len() as u32).filter(|&index| index != LLVMAttributeFunctionIndex) {
            let mut attributes =
                vec![ptr::null_mut(); llvm!(LLVMGetAttributeCountAtIndex(callee.0, index)) as usize];
            llvm!(LLVMGetAttributesAtIndex(callee.0, index, attributes.as_mut_ptr()));
            attributes
                .into_iter()
                .for_each(|attribute| llvm!(LLVMAddCallSiteAttribute(call.0, index, attribute)));
        }
        // A mere hint is sometimes lost. But where LLVM turns `return x + f(...)` into a loop, it adds to every
        // other result too, and its back end then fails on a call that must be a jump. Inlining could bring that about.
        if callee.can_be_jumped_to() {
            use LLVMTailCallKind::{LLVMTailCallKindMustTail, LLVMTailCallKindTail};
            let may_accumulate = recurses && !call.ty().is_void();
            llvm!(LLVMSetTailCallKind(
                call.0,
                if may_accumulate { LLVMTailCallKindTail } else { LLVMTailCallKindMustTail }
            ));
            call.keep_as_call();
        }
        self.leave(call);
    }

    /// Returns a value, or nothing if its type is void.
    pub fn leave(&self, value: Value) {
        if value.ty().is_void() {
            llvm!(LLVMBuildRetVoid(self.raw));
        } else {
            llvm!(LLVMBuildRet(self.raw, value.0));
        }
    }

    /// Returns from a function that has no result.
    pub fn leave_void(&self) {
        llvm!(LLVMBuildRetVoid(self.raw));
    }

    /// Repeats an instruction on other operands, without its flags and other promises.
    pub fn repeat(&self, instruction: Value, operands: &[Value]) -> Value {
        assert!(instruction.opcode().is_some());
        let copy = llvm!(forerun_copy_without_assumptions(instruction));
        operands.iter().enumerate().for_each(|(index, &operand)| copy.set_operand(index, operand));
        llvm!(LLVMInsertIntoBuilderWithName(self.raw, copy.0, UNNAMED));
        copy
    }

    /// Keeps a select from becoming a branch. Anything else is left as it is.
    pub fn keep_branchless(&self, value: Value) {
        if value.is(Opcode::LLVMSelect) {
            llvm!(forerun_mark_unpredictable(value));
        }
    }

    /// Repeats a switch on another value, with other targets in the order of its successors.
    pub fn repeat_switch(&self, switch: Value, test: Value, targets: &[Block]) -> Value {
        assert!(
            switch.is(Opcode::LLVMSwitch)
                && switch.block().map(|it| it.successors().len()) == Some(targets.len())
        );
        let copy = self.repeat(switch, &[test]);
        (0..).zip(targets).for_each(|(index, target)| llvm!(LLVMSetSuccessor(copy.0, index, target.0)));
        copy
    }

    /// Calls through a pointer to a function that returns nothing.
    pub fn call_pointer(&self, pointer: Value, arguments: &[Value]) {
        let (mut types, mut values): (Vec<_>, Vec<_>) = arguments.iter().map(|it| (it.ty().0, it.0)).unzip();
        let count = values.len() as u32;
        let ty = llvm!(LLVMFunctionType(LLVMVoidTypeInContext(self.context), types.as_mut_ptr(), count, 0));
        llvm!(LLVMBuildCall2(self.raw, ty, pointer.0, values.as_mut_ptr(), count, UNNAMED));
    }

    /// Reads a value of any type from our own memory, at a multiple of eight bytes.
    pub fn load_any(&self, ty: Type, pointer: Value, offset: usize) -> Value {
        let load = llvm!(LLVMBuildLoad2(self.raw, ty.0, self.field(pointer, offset).0, UNNAMED));
        llvm!(LLVMSetAlignment(load, 8));
        Value(load)
    }

    /// Writes a value of any type into our own memory.
    pub fn store_any(&self, pointer: Value, offset: usize, value: Value) {
        llvm!(LLVMSetAlignment(LLVMBuildStore(self.raw, value.0, self.field(pointer, offset).0), 1));
    }

    /// A word that depends on the way into a block.
    pub fn phi(&self, block: Block) -> Value {
        llvm!(forerun_new_phi(block, self.word))
    }

    pub fn jump(&self, target: Block) -> Value {
        Value(llvm!(LLVMBuildBr(self.raw, target.0)))
    }

    pub fn branch(&self, condition: Value, likely: Likely, yes: Block, no: Block) -> Value {
        weigh(Value(llvm!(LLVMBuildCondBr(self.raw, condition.0, yes.0, no.0))), likely)
    }

    /// Writes `if condition { yes } else { no }` at the end of an open block.
    pub fn either(&self, condition: Value, yes: impl FnOnce(), no: impl FnOnce()) {
        let [first, second, after] = [(); 3].map(|()| self.new_block());
        self.branch(condition, Likely::Unknown, first, second);
        self.at_end(first);
        yes();
        self.jump(after);
        self.at_end(second);
        no();
        self.jump(after);
        self.at_end(after);
    }

    /// Writes `if condition { then }` at the end of an open block.
    pub fn when(&self, condition: Value, likely: Likely, then: impl FnOnce()) {
        let (yes, after) = (self.new_block(), self.new_block());
        self.branch(condition, likely, yes, after);
        self.at_end(yes);
        then();
        self.jump(after);
        self.at_end(after);
    }
}

fn weigh(choice: Value, likely: Likely) -> Value {
    match likely {
        _ if !matches!(choice.opcode(), Some(Opcode::LLVMBr | Opcode::LLVMSelect)) => {}
        Likely::Rarely => llvm!(forerun_set_weights(choice, 1, 2000)),
        Likely::NearlyAlways => llvm!(forerun_set_weights(choice, 2000, 1)),
        Likely::Unknown => {}
    }
    choice
}

impl Drop for Builder {
    fn drop(&mut self) {
        llvm!(LLVMDisposeBuilder(self.raw));
    }
}
