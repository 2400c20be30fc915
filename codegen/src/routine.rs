//! The generator description: a tiny imperative language over wrapping 64-bit words.
//!
//! A routine can compute and name addresses, but it has no way to read the program's memory. That
//! is why a wrong model costs speed and nothing else.

use std::ops;

/// A variable, by its position in [`Routine::variables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Var(pub usize);

/// An array of words, by its position in [`Routine::arrays`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Array(pub usize);

/// An operation on two words. Arithmetic wraps; a comparison gives 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Op {
    Add,
    Sub,
    Mul,
    And,
    Equal,
    NotEqual,
    /// Unsigned `<`.
    Below,
    /// Signed `<`.
    Less,
}

/// A word computed without effects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expr {
    /// A literal.
    Const(u64),
    /// A variable's value.
    Var(Var),
    /// An array's element. The routine keeps the index in range.
    Element(Array, Box<Expr>),
    /// An operation on two words.
    Binary(Op, Box<Expr>, Box<Expr>),
}

/// One step of a routine. A condition holds when it is not zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stmt {
    /// Sets a variable.
    Set(Var, Expr),
    /// Sets the element at an index to a value.
    SetElement(Array, Expr, Expr),
    /// Runs the first list if the condition holds, else the second.
    If(Expr, Vec<Stmt>, Vec<Stmt>),
    /// Repeats the list while the condition holds.
    While(Expr, Vec<Stmt>),
    /// The generator's product: an address to return, print or prefetch.
    Yield(Expr),
}

/// A named word and its first value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Its name in printed source.
    pub name: String,
    /// Its value before the first step.
    pub initial: u64,
}

/// The words of an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Fixed words, never written.
    Table(Vec<u64>),
    /// So many words of state, zero at first.
    State(usize),
}

/// A named array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArrayDecl {
    /// Its name in printed source.
    pub name: String,
    /// What it holds.
    pub contents: Contents,
}

/// A generator: its state, and the step that runs once for each access.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Routine {
    /// The words that last from step to step.
    pub variables: Vec<Variable>,
    /// The variables whose first value a user may replace.
    pub parameters: Vec<Var>,
    /// The tables, and the arrays that last from step to step.
    pub arrays: Vec<ArrayDecl>,
    /// What one step does.
    pub step: Vec<Stmt>,
}

impl Routine {
    /// Declares a variable.
    pub fn variable(&mut self, name: impl Into<String>, initial: u64) -> Var {
        self.variables.push(Variable { name: name.into(), initial });
        Var(self.variables.len() - 1)
    }

    /// Declares a variable that is a parameter.
    pub fn parameter(&mut self, name: impl Into<String>, default: u64) -> Var {
        let variable = self.variable(name, default);
        self.parameters.push(variable);
        variable
    }

    /// Declares an array.
    pub fn array(&mut self, name: impl Into<String>, contents: Contents) -> Array {
        self.arrays.push(ArrayDecl { name: name.into(), contents });
        Array(self.arrays.len() - 1)
    }
}

impl Array {
    /// The element at `index`.
    pub fn at(self, index: impl Into<Expr>) -> Expr {
        Expr::Element(self, Box::new(index.into()))
    }
}

impl Op {
    /// This operation on two operands.
    pub fn of(self, left: impl Into<Expr>, right: impl Into<Expr>) -> Expr {
        Expr::Binary(self, Box::new(left.into()), Box::new(right.into()))
    }
}

impl From<u64> for Expr {
    fn from(value: u64) -> Self {
        Self::Const(value)
    }
}

impl From<Var> for Expr {
    fn from(variable: Var) -> Self {
        Self::Var(variable)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident),*) => {$(
        impl<R: Into<Expr>> ops::$name<R> for Expr {
            type Output = Expr;
            fn $method(self, right: R) -> Expr {
                Op::$op.of(self, right)
            }
        }
        impl<R: Into<Expr>> ops::$name<R> for Var {
            type Output = Expr;
            fn $method(self, right: R) -> Expr {
                Op::$op.of(self, right)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, BitAnd bitand And);
