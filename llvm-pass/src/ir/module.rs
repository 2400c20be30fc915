//! A module's globals and declarations.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;

use inkwell::comdat::ComdatSelectionKind;
use inkwell::module::Linkage;
use inkwell::values::{AsValueRef, BasicValueEnum, GlobalValue};
use inkwell::{AddressSpace, GlobalVisibility, ThreadLocalMode};
use llvm_sys::comdat::LLVMGetComdat;
use llvm_sys::core::{
    LLVMAddAlias2, LLVMGetInitializer, LLVMGetSourceFileName, LLVMGlobalGetValueType, LLVMSetLinkage,
};
use llvm_sys::prelude::{LLVMModuleRef, LLVMTypeRef};
use llvm_sys::target::{LLVMGetModuleDataLayout, LLVMStoreSizeOfType};

use super::handles::text;
use super::{Function, Type, Value, llvm};

unsafe extern "C" {
    fn forerun_add_helper(
        model: Function,
        suffix: *const c_char,
        result: LLVMTypeRef,
        types: *const Type,
        count: usize,
    ) -> Function;
    fn forerun_is_library(module: LLVMModuleRef) -> bool;
}

/// The module that the pass runs on. clang owns it. The flag is [`Self::is_library`].
pub struct Module(pub(super) ManuallyDrop<inkwell::module::Module<'static>>, Cell<bool>);

/// One word of a structure that the runtime reads.
#[derive(Clone, Copy)]
pub enum Word {
    Number(u64),
    Address(Value),
}

impl From<u64> for Word {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl From<Value> for Word {
    fn from(address: Value) -> Self {
        Self::Address(address)
    }
}

impl Module {
    /// # Safety
    /// The module must outlive the result and every handle made from it.
    pub unsafe fn new(raw: LLVMModuleRef) -> Self {
        Self(
            ManuallyDrop::new(llvm!(inkwell::module::Module::new(raw))),
            llvm!(forerun_is_library(raw)).into(),
        )
    }

    pub(super) fn raw(&self) -> LLVMModuleRef {
        self.0.as_mut_ptr()
    }

    pub fn functions(&self) -> Vec<Function> {
        self.0.get_functions().map(|function| Function(function.as_value_ref())).collect()
    }

    pub fn source(&self) -> String {
        let mut length = 0;
        text(llvm!(LLVMGetSourceFileName(self.raw(), &mut length)), length)
    }

    pub fn target(&self) -> String {
        self.0.get_triple().as_str().to_string_lossy().into_owned()
    }

    pub fn has_supported_target(&self) -> bool {
        let target = self.target();
        let is_known = ["x86_64", "aarch64"].iter().any(|name| target.starts_with(name));
        is_known && target.contains("linux") && !target.ends_with("x32")
    }

    /// Whether the code may end up in a shared library.
    pub fn is_library(&self) -> bool {
        self.1.get()
    }

    /// Overrules what `-fPIC` or its absence suggests.
    pub fn set_library(&self, library: bool) {
        self.1.set(library);
    }

    /// The functions that carry `__attribute__((annotate(text)))`.
    pub fn annotated(&self, text: &str) -> Vec<Function> {
        let list = self.0.get_global("llvm.global.annotations");
        let list = list.and_then(|list| Value::new(llvm!(LLVMGetInitializer(list.as_value_ref()))));
        let entries = list.map(Value::operands).unwrap_or_default().into_iter().map(Value::operands);
        entries
            .filter(|entry| entry.get(1).and_then(|note| note.as_string()).is_some_and(|note| note == text))
            .filter_map(|entry| entry[0].as_function())
            .collect()
    }

    /// Whether the pass has changed this module before.
    pub fn is_marked(&self) -> bool {
        self.0.get_global_metadata_size("forerun.done") > 0
    }

    pub fn mark(&self) {
        let _ = self.0.add_global_metadata("forerun.done", &self.0.get_context().metadata_node(&[]));
    }

    /// The verifier's complaints, if it has any.
    pub fn verify(&self) -> Result<(), String> {
        self.0.verify().map_err(|complaint| complaint.to_string())
    }

    fn private(&self, value: BasicValueEnum<'static>, constant: bool) -> Value {
        let global = self.0.add_global(value.get_type(), None, "__forerun_data");
        global.set_linkage(Linkage::Private);
        global.set_initializer(&value);
        global.set_constant(constant);
        Value(global.as_value_ref())
    }

    /// Constant bytes, followed by a zero.
    pub fn string(&self, bytes: &[u8]) -> Value {
        self.private(self.0.get_context().const_string(bytes, true).into(), true)
    }

    /// So many constant bytes of zero.
    pub fn zeros(&self, bytes: u64) -> Value {
        self.string(&vec![0; bytes as usize])
    }

    /// A structure of words.
    pub fn structure(&self, words: &[Word], constant: bool) -> Value {
        let context = self.0.get_context();
        let field = |word: &Word| match *word {
            Word::Number(number) => context.i64_type().const_int(number, false).into(),
            Word::Address(address) => llvm!(BasicValueEnum::new(address.0)),
        };
        self.private(
            context.const_struct(&words.iter().map(field).collect::<Vec<_>>(), false).into(),
            constant,
        )
    }

    /// A constant word.
    pub fn number(&self, number: u64) -> Value {
        Value(self.0.get_context().i64_type().const_int(number, false).as_value_ref())
    }

    /// The bytes that a value of a storable type takes.
    pub fn size_of(&self, ty: Type) -> u64 {
        assert!(ty.is_storable());
        llvm!(LLVMStoreSizeOfType(LLVMGetModuleDataLayout(self.raw()), ty.0))
    }

    /// An empty private function, named after `model` and compiled for the same processor.
    pub fn helper(
        &self,
        model: Function,
        suffix: &CStr,
        result: Option<Type>,
        parameters: &[Type],
    ) -> Function {
        let result = result.map_or(std::ptr::null_mut(), |ty| ty.0);
        llvm!(forerun_add_helper(model, suffix.as_ptr(), result, parameters.as_ptr(), parameters.len()))
    }

    /// The address of a constant that some module of this program or library may [export](Self::export), or null.
    pub fn import(&self, name: &str) -> Value {
        let global = self.0.get_global(name).unwrap_or_else(|| {
            let global = self.0.add_global(self.0.get_context().i64_type(), None, name);
            global.set_linkage(Linkage::ExternalWeak);
            global.set_visibility(GlobalVisibility::Hidden);
            global
        });
        Value(global.as_value_ref())
    }

    /// The address of this very body, even where another object's function of that name takes its place. Copies in a
    /// comdat are alike and all but one are discarded, so they go by their name.
    pub fn own_address(&self, function: Function) -> Value {
        if !llvm!(LLVMGetComdat(function.0)).is_null() {
            return function.value();
        }
        let ty = llvm!(LLVMGlobalGetValueType(function.0));
        let alias = llvm!(LLVMAddAlias2(self.raw(), ty, 0, function.0, c"__forerun_body".as_ptr()));
        llvm!(LLVMSetLinkage(alias, llvm_sys::LLVMLinkage::LLVMPrivateLinkage));
        Value(alias)
    }

    /// Makes a constant structure of words that other modules can [import](Self::import). Of several with one name,
    /// the linker picks any.
    ///
    /// # Safety
    /// What [`Self::import`] has given for this name must not be used again.
    pub unsafe fn export(&self, name: &str, words: &[Word]) {
        let structure = self.structure(words, true);
        if let Some(imported) = self.0.get_global(name) {
            // SAFETY: the caller has given the import up.
            unsafe { Value(imported.as_value_ref()).replace_global(structure) };
        }
        let global = llvm!(GlobalValue::new(structure.0));
        global.set_name(name);
        global.set_linkage(Linkage::WeakAny);
        global.set_visibility(GlobalVisibility::Hidden);
    }

    /// A thread-local pointer, null at first, of which each program or shared library has one.
    ///
    /// Its name starts with `__forerun_`, and only `Builder::thread_local` may use it: in a library,
    /// `thread_table::lower` replaces it.
    pub fn thread_pointer(&self, name: &str) -> Value {
        let global = self.0.get_global(name).unwrap_or_else(|| {
            let ty = self.0.get_context().ptr_type(AddressSpace::default());
            let global = self.0.add_global(ty, None, name);
            global.set_initializer(&ty.const_null());
            global.set_thread_local_mode(Some(ThreadLocalMode::InitialExecTLSModel));
            self.share(global, name);
            global
        });
        Value(global.as_value_ref())
    }

    /// All that [`Self::thread_pointer`] has made.
    pub fn thread_pointers(&self) -> Vec<Value> {
        let defined = self.0.get_globals().filter(|it| it.is_thread_local() && !it.is_declaration());
        defined.map(|it| Value(it.as_value_ref())).filter(|it| it.name().starts_with("__forerun_")).collect()
    }

    /// Writable bytes, zero at first, of which each program or shared library has one copy.
    pub fn shared_zeros(&self, name: &str, bytes: usize) -> Value {
        let ty = self.0.get_context().i64_type().array_type(bytes.div_ceil(8) as u32);
        let global = self.0.add_global(ty, None, name);
        global.set_initializer(&ty.const_zero());
        self.share(global, name);
        Value(global.as_value_ref())
    }

    /// Lets the linker keep one of the modules' copies, private to the program or library.
    fn share(&self, global: GlobalValue<'static>, name: &str) {
        let comdat = self.0.get_or_insert_comdat(name);
        comdat.set_selection_kind(ComdatSelectionKind::Any);
        global.set_linkage(Linkage::LinkOnceODR);
        global.set_visibility(GlobalVisibility::Hidden);
        global.set_comdat(comdat);
    }

    /// The writable variables that this module defines as all zeros, with their sizes. They lie in no file.
    pub fn zeroed_variables(&self) -> Vec<(Value, u64)> {
        let is_plain =
            |it: &GlobalValue| !it.is_constant() && !it.is_thread_local() && it.get_section().is_none();
        let zeroed = |global: GlobalValue| {
            let contents = Value::new(llvm!(LLVMGetInitializer(global.as_value_ref())))?;
            let variable = Value(global.as_value_ref());
            (contents == contents.ty().zero() && variable.ty().is_pointer())
                .then(|| (variable, self.size_of(contents.ty())))
        };
        self.0.get_globals().filter(is_plain).filter_map(zeroed).collect()
    }
}
