//! A module's globals and declarations.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::comdat::ComdatSelectionKind;
use inkwell::module::Linkage;
use inkwell::types::{AnyType, AsTypeRef, BasicMetadataTypeEnum};
use inkwell::values::{AsValueRef, BasicValueEnum, FunctionValue, GlobalValue};
use inkwell::{AddressSpace, GlobalVisibility, ThreadLocalMode};
use llvm_sys::LLVMCallConv;
use llvm_sys::core::{LLVMGetInitializer, LLVMGetSourceFileName};
use llvm_sys::prelude::{LLVMModuleRef, LLVMTypeRef};
use llvm_sys::target::{LLVMGetModuleDataLayout, LLVMStoreSizeOfType};

use super::value::text;
use super::{Builder, Function, Type, Value, llvm};

unsafe extern "C" {
    fn forerun_add_constructor(module: LLVMModuleRef, function: Function, priority: i32);
    fn forerun_add_helper(
        model: Function,
        suffix: *const c_char,
        result: LLVMTypeRef,
        types: *const Type,
        count: usize,
    ) -> Function;
    fn forerun_is_library(module: LLVMModuleRef) -> bool;
    fn forerun_add_function(
        module: LLVMModuleRef,
        name: *const u8,
        length: usize,
        ty: LLVMTypeRef,
    ) -> Function;
}

/// The module that the pass runs on. clang owns it. The flag is [`Self::is_library`].
pub struct Module(ManuallyDrop<inkwell::module::Module<'static>>, Cell<bool>);

/// One word of a structure that the runtime reads.
#[derive(Clone, Copy)]
pub enum Word {
    Number(u64),
    Address(Value),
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

    /// Makes a constant structure of words that other modules can [import](Self::import). Of several with one name,
    /// the linker picks any.
    pub fn export(&self, name: &str, words: &[Word]) {
        let structure = self.structure(words, true);
        if let Some(imported) = self.0.get_global(name) {
            Value(imported.as_value_ref()).replace_global(structure);
        }
        let global = llvm!(GlobalValue::new(structure.0));
        global.set_name(name);
        global.set_linkage(Linkage::WeakAny);
        global.set_visibility(GlobalVisibility::Hidden);
    }

    /// A thread-local pointer, null at first, of which each program or shared library has one.
    ///
    /// Its name starts with `__forerun_`, and only [`Builder::thread_local`] may use it: in a library,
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

    fn add_attributes(&self, function: FunctionValue<'static>, names: &[&str]) {
        for name in names {
            let attribute =
                self.0.get_context().create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0);
            function.add_attribute(AttributeLoc::Function, attribute);
        }
    }

    fn declare(&self, name: &str, arguments: &[Value], returns_pointer: bool) -> FunctionValue<'static> {
        let context = self.0.get_context();
        let pointer = context.ptr_type(AddressSpace::default());
        let ty = |argument: &Value| -> BasicMetadataTypeEnum<'static> {
            if argument.ty().is_pointer() { pointer.into() } else { context.i64_type().into() }
        };
        let types: Vec<_> = arguments.iter().map(ty).collect();
        let ty = if returns_pointer {
            pointer.fn_type(&types, false)
        } else {
            context.void_type().fn_type(&types, false)
        };
        let declared =
            self.0.get_function(name).filter(|it| it.get_type().as_any_type_enum() == ty.as_any_type_enum());
        let function = declared.unwrap_or_else(|| {
            let added = llvm!(forerun_add_function(self.raw(), name.as_ptr(), name.len(), ty.as_type_ref()));
            llvm!(FunctionValue::new(added.0)).expect("it is a function")
        });
        self.add_attributes(function, &["nounwind"]);
        function
    }

    /// Calls the runtime with pointers and words.
    ///
    /// The call goes through a stub that saves the registers, so that a loop which rarely makes it
    /// keeps its values where they were.
    pub fn call_runtime(
        &self,
        builder: &Builder,
        name: &str,
        arguments: &[Value],
        returns_pointer: bool,
    ) -> Value {
        self.call_stub(builder, name, arguments, returns_pointer, |inner, given| {
            let target = self.declare(name, arguments, returns_pointer);
            inner.leave(inner.call(Function(target.as_value_ref()), given));
        })
    }

    /// Calls the runtime where the registers are lost anyway, as behind another call.
    pub fn call_directly(&self, builder: &Builder, name: &str, arguments: &[Value]) {
        builder.call(Function(self.declare(name, arguments, false).as_value_ref()), arguments);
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

    /// Calls a private function that saves the registers. `write` gives it its body, the first time.
    pub fn call_stub(
        &self,
        builder: &Builder,
        name: &str,
        arguments: &[Value],
        returns_pointer: bool,
        write: impl FnOnce(&Builder, &[Value]),
    ) -> Value {
        let stub = self.declare(&format!("{name}.stub"), arguments, returns_pointer);
        let handle = Function(stub.as_value_ref());
        if stub.count_basic_blocks() == 0 {
            stub.set_linkage(Linkage::Internal);
            stub.set_call_conventions(LLVMCallConv::LLVMPreserveMostCallConv as u32);
            self.add_attributes(stub, &["noinline", "disable_sanitizer_instrumentation"]);
            let inner = Builder::new(handle);
            inner.at_end(inner.new_block());
            write(&inner, &handle.arguments());
        }
        builder.call(handle, arguments)
    }

    /// Has the runtime function called with this pointer before the program's own constructors.
    pub fn call_at_start(&self, name: &str, argument: Value) {
        let mut names =
            (0..).map(
                |number| if number == 0 { format!("{name}.start") } else { format!("{name}.start{number}") },
            );
        let constructor = self.declare(
            &names.find(|it| self.0.get_function(it).is_none()).expect("some name is free"),
            &[],
            false,
        );
        constructor.set_linkage(Linkage::Internal);
        let handle = Function(constructor.as_value_ref());
        let builder = Builder::new(handle);
        builder.at_end(builder.new_block());
        builder.leave(
            builder.call(Function(self.declare(name, &[argument], false).as_value_ref()), &[argument]),
        );
        // Programs may use the priorities from 101 up.
        llvm!(forerun_add_constructor(self.raw(), handle, 1));
    }
}
