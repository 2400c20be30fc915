//! Finds a position that lives in a structure, and that each call of a function moves on, as in an iterator or a
//! match finder. Such a function's calls are a loop that stands in no one place.

use std::collections::{HashSet, VecDeque};

use crate::ir::{Function, Opcode, Value};

/// The search for a look-up gives up after so many values.
const MOST_VALUES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Counter {
    /// The function's first load of it.
    pub load: Value,
    /// What a call, or a trip of its loop, adds to it.
    pub step: u64,
}

/// The place that an access names, as a pointer and an offset.
pub fn place(access: Value) -> Option<(Value, i64)> {
    access.ordinary_access().map(|(address, _)| address.without_constant_offsets())
}

/// A value, and those that it chooses among if it is a phi or a select.
fn choices(value: Value) -> impl Iterator<Item = Value> {
    let chooses = value.is(Opcode::LLVMPHI) || value.is(Opcode::LLVMSelect);
    [value].into_iter().chain(if chooses { value.operands() } else { Vec::new() })
}

impl Counter {
    /// The fields of a function's arguments that it adds a constant to.
    pub fn all(function: Function) -> Vec<Self> {
        let arguments = function.arguments();
        let is_field = |load: &Value| {
            let is_word = load.ty().is_pointer() || load.ty().bits().is_some_and(|bits| bits <= 64);
            load.is_simple_load()
                && is_word
                && place(*load).is_some_and(|(root, _)| arguments.contains(&root))
        };
        let mut seen = HashSet::new();
        let fields = function.instructions().filter(is_field).filter(|&load| seen.insert(place(load)));
        fields.filter_map(|load| Some(Self { load, step: step(place(load)?, true)? })).collect()
    }

    /// Whether it heads a chain of so many loads: one in `keys[s->at++]`, and two in `table[keys[s->at++]]`.
    pub fn leads_to_loads(self, wanted: u32) -> bool {
        let (mut open, mut seen) = (VecDeque::from([(self.load, 0)]), HashSet::new());
        while let Some((value, loads)) = open.pop_front().filter(|_| seen.len() < MOST_VALUES) {
            let is_new = |&user: &Value| !user.ty().is_void() && !user.is_call() && seen.insert(user);
            for user in value.users().into_iter().filter(is_new) {
                match loads + u32::from(user.is(Opcode::LLVMLoad)) {
                    loads if loads == wanted => return true,
                    _ if user.is(Opcode::LLVMICmp) => {}
                    loads => open.push_back((user, loads)),
                }
            }
        }
        false
    }

    /// Whether an instruction stores to it.
    pub fn is_moved_by(self, store: Value) -> bool {
        store.is(Opcode::LLVMStore)
            && store.operand(0).ty() == self.load.ty()
            && place(store) == place(self.load)
    }

    /// Whether an access is to a field of the same structure that one of these stores changes.
    pub fn changes_with(self, access: Value, stores: &[Value]) -> bool {
        self.is_beside(access) && stores.iter().any(|&store| place(store) == place(access))
    }

    /// Whether an access is to a field of the same structure.
    fn is_beside(self, access: Value) -> bool {
        let object = |access: Value| place(access).map(|(object, _)| object);
        object(access) == object(self.load)
    }

    /// One of these stores for each other pointer of the same structure that they change.
    pub fn links(self, stores: &[Value]) -> Vec<Value> {
        let mut seen = HashSet::from([place(self.load)]);
        let is_link = |&store: &Value| store.operand(0).ty().is_pointer() && self.is_beside(store);
        stores.iter().copied().filter(is_link).filter(|&store| seen.insert(place(store))).collect()
    }

    /// Whether a load reads it.
    pub fn is_read_by(self, load: Value) -> bool {
        load.ty() == self.load.ty() && place(load) == place(self.load)
    }
}

/// The constant that some store adds to a field: in the pointer's function or, given leave, in one that gets it.
fn step((object, offset): (Value, i64), into_callees: bool) -> Option<u64> {
    let users = object.users();
    let near = users.iter().flat_map(|user| user.constant_offset().map(|_| user.users()).unwrap_or_default());
    let mut stores = users
        .iter()
        .copied()
        .chain(near)
        .filter(|&it| it.is(Opcode::LLVMStore) && place(it) == Some((object, offset)));
    let added = |sum: Value| {
        let step = sum.constant_step()?;
        let is_old = |value: Value| value.is(Opcode::LLVMLoad) && place(value) == Some((object, offset));
        u64::try_from(step).ok().filter(|_| choices(sum.operand(0)).any(is_old))
    };
    let in_callee = |call: &Value| {
        let index = call.call_arguments().iter().position(|&argument| argument == object)?;
        step((*call.callee()?.arguments().get(index)?, offset), false)
    };
    // The position in a ring goes back to its start now and then.
    stores
        .find_map(|store| choices(store.operand(0)).find_map(added))
        .or_else(|| users.iter().filter(|_| into_callees).find_map(in_callee))
        .filter(|&it| it > 0)
}
