//! A thread's call tree on the heap.

use forerun_runtime::record::abi::Record;
use forerun_runtime::record::call_tree::{Frame, Full, MAX_FRAMES, MAX_NODES, Node, Tree};

use super::file::word_at;

/// The room that a tree starts with.
const FIRST_ROOM: usize = 64;

#[derive(Default)]
pub struct CallTree {
    nodes: Vec<Node>,
    index: Vec<u32>,
    frames: Vec<Frame>,
    used: usize,
    depth: usize,
}

impl CallTree {
    /// The tree that a thread left in its file.
    pub fn restore(nodes: &[u8], used: u64, frames: &[u8], depth: u64) -> Self {
        let fields =
            |bytes: &[u8]| (word_at(bytes, 0) as u32, (word_at(bytes, 0) >> 32) as u32, word_at(bytes, 8));
        let nodes = nodes.chunks_exact(size_of::<Node>()).map(fields).take(MAX_NODES.min(used as usize));
        let nodes: Vec<_> = nodes.map(|(parent, function, calls)| Node { parent, function, calls }).collect();
        let frames = frames.chunks_exact(size_of::<Frame>()).map(fields).take(MAX_FRAMES.min(depth as usize));
        let frames: Vec<_> =
            frames.map(|(node, function, address)| Frame { node, function, address }).collect();
        let mut tree = Self { used: nodes.len(), depth: frames.len(), nodes, frames, index: Vec::new() };
        tree.make_room_for_nodes(tree.used);
        tree
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes[..self.used]
    }

    pub fn view(&mut self) -> Tree<'_> {
        let Self { nodes, index, frames, used, depth } = self;
        Tree { nodes, index, frames, used: *used, depth: *depth }
    }

    /// Applies the call events at the front, and returns how many of them found no room.
    pub fn apply(&mut self, records: &mut &[Record]) -> u64 {
        let mut lost = 0;
        loop {
            let mut tree = self.view();
            let mut full = None;
            let mut applies = |record: &Record| {
                record.is_call_event() && tree.apply(*record).map_err(|part| full = Some(part)).is_ok()
            };
            *records =
                &records[records.iter().position(|record| !applies(record)).unwrap_or(records.len())..];
            (self.used, self.depth) = (tree.used, tree.depth);
            match full {
                None => return lost,
                Some(Full::Nodes) if self.nodes.len() < MAX_NODES => {
                    self.make_room_for_nodes(2 * self.nodes.len())
                }
                Some(Full::Frames) if self.frames.len() < MAX_FRAMES => {
                    self.frames.resize(FIRST_ROOM.max(2 * self.frames.len()), Frame::default());
                }
                Some(_) => (*records, lost) = (&records[1..], lost + 1),
            }
        }
    }

    fn make_room_for_nodes(&mut self, nodes: usize) {
        let room = FIRST_ROOM.max(nodes).next_power_of_two();
        self.nodes.resize(room, Node::default());
        self.index.resize(2 * room, 0);
        self.view().reindex();
    }
}
