//! Who called whom how often, over all threads and runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use forerun_runtime::record::call_tree::{CUT, MAX_CONTEXT_DEPTH, Node, ROOT};

use crate::callees::Callee;

/// The most contexts kept. Beyond that the deepest level goes, whatever the order of the runs.
const MAX_CONTEXTS: usize = 1 << 18;

/// A function, shared between the many places that name it.
pub type Name = Arc<Callee>;

/// Exact counts for each caller and callee, and for as many calling contexts as fit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallGraph {
    pairs: BTreeMap<(Option<Name>, Name), u64>,
    root: Context,
    contexts_at_depth: Vec<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Context {
    calls: u64,
    callees: BTreeMap<Name, Context>,
}

/// The calls of one function in one context.
#[derive(Clone, Copy, Debug)]
pub struct Stack<'a> {
    /// Whether outer callers are left out, because the context was too deep or one too many.
    pub cut: bool,
    /// The callers, outermost first, and then the function.
    pub functions: &'a [&'a Name],
    /// How often it was called there.
    pub calls: u64,
}

impl Default for CallGraph {
    fn default() -> Self {
        Self {
            pairs: BTreeMap::new(),
            root: Context::default(),
            contexts_at_depth: vec![0; MAX_CONTEXT_DEPTH],
        }
    }
}

impl CallGraph {
    /// Whether no call was seen.
    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// Each caller, callee and count. A thread's first function, such as `main`, has no caller.
    pub fn pairs(&self) -> impl Iterator<Item = (Option<&Name>, &Name, u64)> {
        self.pairs.iter().map(|((caller, callee), &calls)| (caller.as_ref(), callee, calls))
    }

    /// Shows each context to `visit`. Their counts add up to those of [`Self::pairs`].
    pub fn stacks(&self, mut visit: impl FnMut(Stack)) {
        let mut left: BTreeMap<_, _> =
            self.pairs().map(|(caller, callee, calls)| ((caller, callee), calls)).collect();
        self.root.walk(&mut Vec::new(), &mut |functions, calls| {
            let mut inner = functions.iter().rev().copied();
            if let Some(left) = inner.next().and_then(|callee| left.get_mut(&(inner.next(), callee))) {
                *left = left.saturating_sub(calls);
            }
            visit(Stack { cut: false, functions, calls });
        });
        for ((caller, callee), calls) in left.into_iter().filter(|&(_, calls)| calls > 0) {
            let functions: Vec<_> = caller.into_iter().chain([callee]).collect();
            visit(Stack { cut: true, functions: &functions, calls });
        }
    }

    /// Adds a thread's tree, and returns how many calls had to be left out for want of a name or a parent.
    pub fn add_tree(&mut self, nodes: &[Node], name: impl Fn(u32) -> Option<Name>) -> u64 {
        let names: Vec<_> = nodes.iter().map(|node| name(node.function)).collect();
        let mut children = vec![Vec::new(); nodes.len() + 1];
        let mut lost = 0_u64;
        for (number, (node, callee)) in nodes.iter().zip(&names).enumerate() {
            let caller = names[..number].get(node.parent as usize).cloned().flatten();
            match callee {
                Some(callee) if caller.is_some() || node.parent == ROOT => {
                    children[nodes.len().min(node.parent as usize)].push(number);
                    if node.calls > 0 {
                        let calls = self.pairs.entry((caller, callee.clone())).or_default();
                        *calls = calls.saturating_add(node.calls);
                    }
                }
                _ if node.parent == CUT => {}
                _ => lost = lost.saturating_add(node.calls),
            }
        }
        let tree = FlatTree { nodes, names: &names, children: &children };
        self.root.add(&tree, nodes.len(), &mut self.contexts_at_depth);
        while self.contexts_at_depth.iter().sum::<usize>() > MAX_CONTEXTS {
            self.contexts_at_depth.pop();
            self.root.prune(self.contexts_at_depth.len());
        }
        lost
    }
}

struct FlatTree<'a> {
    nodes: &'a [Node],
    names: &'a [Option<Name>],
    /// For each node, and then for the root.
    children: &'a [Vec<usize>],
}

impl Context {
    fn add(&mut self, tree: &FlatTree, node: usize, contexts_at_depth: &mut [usize]) {
        let Some((here, deeper)) = contexts_at_depth.split_first_mut() else { return };
        for &child in &tree.children[node] {
            let Some(name) = tree.names[child].clone() else { continue };
            let context = self.callees.entry(name).or_insert_with(|| {
                *here += 1;
                Self::default()
            });
            context.calls = context.calls.saturating_add(tree.nodes[child].calls);
            context.add(tree, child, deeper);
        }
    }

    fn prune(&mut self, depth: usize) {
        match depth.checked_sub(1) {
            Some(deeper) => self.callees.values_mut().for_each(|callee| callee.prune(deeper)),
            None => self.callees.clear(),
        }
    }

    fn walk<'a>(&'a self, path: &mut Vec<&'a Name>, visit: &mut impl FnMut(&[&'a Name], u64)) {
        for (name, context) in &self.callees {
            path.push(name);
            if context.calls > 0 {
                visit(path, context.calls);
            }
            context.walk(path, visit);
            path.pop();
        }
    }
}
