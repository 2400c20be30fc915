//! Lets generated code use the runtime's structures by their Rust types, so that a mismatch does not compile.

use std::marker::PhantomData;

use crate::ir::{Builder, Value, Word};

/// A pointer, in generated code, to a `T` of the runtime's.
pub struct Pointer<T>(Value, PhantomData<T>);

impl<T> Clone for Pointer<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Pointer<T> {}

impl<T> Pointer<T> {
    /// Takes a value that the runtime's contract says is such a pointer.
    pub fn new(value: Value) -> Self {
        Self(value, PhantomData)
    }

    pub fn value(self) -> Value {
        self.0
    }
}

/// A field of `T` that is one word wide. [`field!`] makes one.
pub struct Field<T>(usize, PhantomData<T>);

impl<T> Field<T> {
    /// The accessor only names the field's type.
    pub fn new<F>(offset: usize, _accessor: fn(&T) -> &F) -> Self {
        const { assert!(size_of::<F>() == 8, "generated code reads and writes whole words") };
        Self(offset, PhantomData)
    }
}

/// `field!(Slot, budget)` is that [`Field`].
macro_rules! field {
    ($structure:ty, $name:ident) => {
        $crate::descriptor::Field::<$structure>::new(std::mem::offset_of!($structure, $name), |it| &it.$name)
    };
}
pub(crate) use field;

/// The words of a structure, in the order of its layout. Every field must be given, as a number or an address.
macro_rules! words {
    ($($structure:ident)::+ { $($name:ident: $value:expr),+ $(,)? }) => {{
        type Described = $($structure)::+;
        let _is_complete = |Described { $($name: _),+ }: Described| ();
        $crate::descriptor::in_order([$(($crate::descriptor::field!(Described, $name), $value.into())),+])
    }};
}
pub(crate) use words;

pub fn in_order<T, const N: usize>(mut fields: [(Field<T>, Word); N]) -> [Word; N] {
    const { assert!(size_of::<T>() == 8 * N, "the structure has padding") };
    fields.sort_by_key(|(field, _)| field.0);
    fields.map(|(_, word)| word)
}

impl Builder {
    pub fn read<T>(&self, pointer: Pointer<T>, field: Field<T>) -> Value {
        self.load_word(pointer.0, field.0)
    }

    pub fn write<T>(&self, pointer: Pointer<T>, field: Field<T>, word: Value) {
        self.store_word(pointer.0, field.0, word);
    }

    /// Like [`Self::write`], but visible to other threads only after all earlier writes.
    pub fn publish<T>(&self, pointer: Pointer<T>, field: Field<T>, word: Value) {
        self.publish_word(pointer.0, field.0, word);
    }

    pub fn address_of<T>(&self, pointer: Pointer<T>, field: Field<T>) -> Value {
        self.field(pointer.0, field.0)
    }

    /// An element of the array that starts at `first`.
    pub fn element<T>(&self, first: Pointer<T>, index: Value) -> Pointer<T> {
        Pointer::new(self.offset(first.0, self.mul(index, self.number(size_of::<T>() as u64))))
    }
}
