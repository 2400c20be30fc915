//! Declares the runtime's functions, and writes calls of them.

use inkwell::AddressSpace;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::Linkage;
use inkwell::types::{AnyType, AsTypeRef, BasicMetadataTypeEnum};
use inkwell::values::{AsValueRef, FunctionValue};
use llvm_sys::LLVMCallConv;
use llvm_sys::prelude::{LLVMModuleRef, LLVMTypeRef};

use super::{Builder, Function, Module, Value, llvm};

unsafe extern "C" {
    fn forerun_add_constructor(module: LLVMModuleRef, function: Function, priority: i32);
    fn forerun_add_function(
        module: LLVMModuleRef,
        name: *const u8,
        length: usize,
        ty: LLVMTypeRef,
    ) -> Function;
}

impl Module {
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
