//! What the printers of a site's generator are given.

use forerun_model::parametric::Parametric;

use super::Name;
use crate::routine::{Expr, Routine, Stmt, Var};

/// One site of a plan that has a nest.
pub struct Site<'a> {
    /// The prefix of its names.
    pub name: Name,
    /// Where it stands, as one line of a comment.
    pub title: String,
    /// Its nest, which must have been [checked](crate::nest::check).
    pub nest: &'a Parametric,
    /// Accesses ahead.
    pub distance: u32,
    /// The offsets to fetch from the future address, and whether for writing.
    pub lines: &'a [i64],
    /// See `lines`.
    pub write: bool,
}

/// What both printers are given. The routine's step only moves the generator on.
pub(super) struct Standalone<'a> {
    pub site: &'a Site<'a>,
    pub comment: Vec<String>,
    pub routine: Routine,
    /// What runs once, after the variables have their first values.
    pub start: Vec<Stmt>,
    /// The variable that takes the program's address before each step, if the step needs that.
    pub live: Option<Var>,
    /// The address to prefetch, after the step.
    pub future: Expr,
}
