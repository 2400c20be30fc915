//! Lays out the call graph: a column for each depth, with the hot and the most called functions.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use askama::Template;
use forerun_profile::call_graph::{self, CallGraph};

use crate::names::Name;
use crate::site::Site;
use crate::words::{counted, grouped, printable};

/// A drawing with more functions is a tangle. The callers of the last one chosen may add to it.
const MOST_NODES: usize = 32;
const MOST_COLUMNS: usize = 24;
/// `forerun callgraph` prints all pairs.
const MOST_PAIRS: usize = 200;
const NODE_WIDTH: usize = 168;
const NODE_HEIGHT: usize = 34;
const COLUMN_PITCH: usize = 212;
const ROW_PITCH: usize = 44;
const NODE_LETTERS: usize = 22;

type Function<'a> = &'a call_graph::Name;

/// The call graph, ready to draw.
#[derive(Template)]
#[template(path = "calls.html")]
pub struct Calls {
    width: usize,
    height: usize,
    functions: usize,
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    /// Calls, caller and callee.
    pairs: Vec<[String; 3]>,
    all_pairs: usize,
}

struct Node {
    x: usize,
    y: usize,
    label: String,
    title: String,
    calls: String,
    /// The rank of its hottest site.
    site: Option<usize>,
}

struct Edge {
    path: String,
    weight: u32,
    backward: bool,
    title: String,
}

/// A function's name, with its file if it is static.
fn label(function: Function) -> String {
    let name = Name::of(&function.name).short;
    match Path::new(&function.unit).file_name() {
        Some(unit) => format!("{name} ({})", printable(&unit.to_string_lossy())),
        None => name,
    }
}

fn hottest_site(function: Function, sites: &[Site]) -> Option<usize> {
    let is_its = |site: &&Site| {
        site.function.id.name == function.name && Path::new(&function.unit).ends_with(&site.function.id.unit)
    };
    sites.iter().find(is_its).map(|site| site.rank)
}

impl Calls {
    /// `None` if no call was recorded.
    pub fn new(graph: &CallGraph, sites: &[Site]) -> Option<Self> {
        let mut pairs: Vec<_> = graph.pairs().collect();
        pairs.sort_by_key(|&(_, _, calls)| Reverse(calls));
        let mut totals = BTreeMap::<Function, u64>::new();
        for &(_, callee, calls) in &pairs {
            let total = totals.entry(callee).or_default();
            *total = total.saturating_add(calls);
        }
        let mut wanted: Vec<_> = totals.keys().copied().collect();
        wanted.sort_by_cached_key(|it| (hottest_site(it, sites).unwrap_or(usize::MAX), Reverse(totals[it])));
        let places = arrange(&pairs, &wanted);
        let node = |(&function, &(x, y)): (&Function, &(usize, usize))| {
            let name = Name::of(&function.name).short;
            let cut = if name.chars().count() > NODE_LETTERS { "…" } else { "" };
            Node {
                x,
                y,
                label: name.chars().take(NODE_LETTERS - cut.chars().count()).collect::<String>() + cut,
                title: label(function),
                calls: counted(totals[function], "call"),
                site: hottest_site(function, sites),
            }
        };
        let edge = |&(caller, callee, calls): &(Option<Function>, Function, u64)| {
            let title = format!("{} to {}: {}", label(caller?), label(callee), counted(calls, "call"));
            Some(Edge::new(*places.get(caller?)?, *places.get(callee)?, calls, title))
        };
        let row = |&(caller, callee, calls): &(Option<Function>, Function, u64)| {
            [grouped(calls), caller.map_or_else(|| "(a thread's start)".into(), label), label(callee)]
        };
        Some(Self {
            width: places.values().map(|place| place.0).max()? + COLUMN_PITCH,
            height: places.values().map(|place| place.1).max()? + ROW_PITCH,
            functions: totals.len(),
            nodes: places.iter().map(node).collect(),
            edges: pairs.iter().filter(|pair| places.contains_key(pair.1)).filter_map(edge).collect(),
            pairs: pairs.iter().take(MOST_PAIRS).map(row).collect(),
            all_pairs: pairs.len(),
        })
    }
}

/// The top left corners of the first of the `wanted` functions, and of a shortest chain of callers for each.
fn arrange<'a>(
    pairs: &[(Option<Function<'a>>, Function<'a>, u64)],
    wanted: &[Function<'a>],
) -> BTreeMap<Function<'a>, (usize, usize)> {
    let mut callees = BTreeMap::<_, Vec<_>>::new();
    pairs.iter().for_each(|&(caller, callee, _)| callees.entry(caller).or_default().push(callee));
    let mut reached = BTreeMap::new();
    let mut queue = VecDeque::from([(None, 0)]);
    while let Some((caller, depth)) = queue.pop_front() {
        for &callee in callees.get(&caller).into_iter().flatten() {
            if let Entry::Vacant(new) = reached.entry(callee) {
                new.insert((caller, depth));
                queue.extend((depth + 1 < MOST_COLUMNS).then_some((Some(callee), depth + 1)));
            }
        }
    }
    let mut chosen = BTreeSet::new();
    for &function in wanted.iter().filter(|function| reached.contains_key(*function)) {
        if chosen.len() < MOST_NODES {
            chosen.extend(std::iter::successors(Some(function), |callee| reached[callee].0));
        }
    }
    // Each function stands level with its first callee, so that the chains' edges never cross.
    let (mut places, mut y, mut previous) = (BTreeMap::new(), 1, None);
    let mut open = vec![None];
    while let Some(function) = open.pop() {
        if let Some(function) = function {
            let (caller, depth) = reached[function];
            y += if previous.replace(function) == caller { 0 } else { ROW_PITCH };
            places.insert(function, (1 + depth * COLUMN_PITCH, y));
        }
        let its_own = callees.get(&function).into_iter().flatten().rev();
        open.extend(
            its_own.filter(|it| chosen.contains(*it) && reached[*it].0 == function).map(|it| Some(*it)),
        );
    }
    places
}

impl Edge {
    fn new(from: (usize, usize), to: (usize, usize), calls: u64, title: String) -> Self {
        let bend = (COLUMN_PITCH - NODE_WIDTH) / 2;
        let backward = to.0 <= from.0;
        let (x1, y1) = (from.0 + NODE_WIDTH, from.1 + NODE_HEIGHT / 2);
        // A call that does not go deeper comes round to the callee's right side, near its top.
        let (x2, y2, pull) = match backward {
            true => (to.0 + NODE_WIDTH, to.1 + NODE_HEIGHT / 6, to.0 + NODE_WIDTH + bend),
            false => (to.0, to.1 + NODE_HEIGHT / 2, to.0 - bend),
        };
        let path = format!("M{x1} {y1}C{} {y1} {pull} {y2} {x2} {y2}", x1 + bend);
        Self { path, weight: 1 + calls.max(1).ilog10().min(8) / 2, backward, title }
    }
}

#[cfg(test)]
mod tests {
    use forerun_profile::callees::Callee;
    use forerun_runtime::record::call_tree::{self, ROOT};

    use super::*;

    /// Each call is its parent's position, its function's number and a count.
    fn drawn(calls: impl IntoIterator<Item = (u32, u32, u64)>) -> Option<Calls> {
        let node = |(parent, function, calls)| call_tree::Node { parent, function, calls };
        let name = |number| Some(Callee { name: format!("<f{number}>"), unit: String::new() }.into());
        let mut graph = CallGraph::default();
        graph.add_tree(&calls.into_iter().map(node).collect::<Vec<_>>(), name);
        Calls::new(&graph, &[])
    }

    #[test]
    fn callees_stand_to_the_right_and_recursion_comes_back() {
        assert!(drawn([]).is_none());
        let calls = drawn([(ROOT, 0, 1), (0, 1, 10), (1, 2, 500), (2, 1, 7)]).unwrap();
        let nodes: Vec<_> = calls.nodes.iter().map(|it| (it.x / COLUMN_PITCH, &it.calls[..])).collect();
        assert_eq!(nodes, [(0, "1 call"), (1, "17 calls"), (2, "500 calls")]);
        let backward: Vec<_> = calls.edges.iter().filter(|it| it.backward).map(|it| &it.title).collect();
        assert_eq!(backward, ["<f2> to <f1>: 7 calls"]);
        assert!(!calls.to_string().contains("<f"));
    }

    #[test]
    fn a_large_graph_keeps_its_busiest_functions_apart() {
        let leaves = (1..1000).map(|function| (0, function, u64::from(function)));
        let calls = drawn([(ROOT, 0, 1)].into_iter().chain(leaves)).unwrap();
        let corners: BTreeSet<_> = calls.nodes.iter().map(|node| (node.x, node.y)).collect();
        assert_eq!((corners.len(), calls.pairs.len()), (MOST_NODES, MOST_PAIRS));
        assert!(calls.nodes.iter().any(|node| node.label == "<f999>"));
    }
}
