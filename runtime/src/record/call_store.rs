//! The call tree of a thread that runs without a recorder. It lives in the file, so it survives a kill.

use core::ops::Range;
use core::{ptr, slice};

use super::abi::Thread;
use super::call_tree::{Frame, Full, MAX_FRAMES, MAX_NODES, Node, Tree};
use super::file::ProfileFile;
use super::format::chunk;
use super::live::LARGEST_PAGE;
use super::writer::Writer;
use crate::sys;

const NODE_BYTES: usize = MAX_NODES * size_of::<Node>();
const FRAME_BYTES: usize = MAX_FRAMES * size_of::<Frame>();
const INDEX_BYTES: usize = 2 * MAX_NODES * size_of::<u32>();
const BYTES: usize = NODE_BYTES + FRAME_BYTES + INDEX_BYTES;

/// Room for the nodes, the frames and the index, in that order; none when zeroed.
pub struct CallStore {
    start: *mut u8,
    node_bytes: usize,
    frame_bytes: usize,
}

impl CallStore {
    /// Applies the call events among the records at these positions.
    pub fn apply(&mut self, writer: &Writer, file: &ProfileFile, mut positions: Range<u64>) {
        let (thread, ring) = (writer.thread, writer.ring());
        while let Err(full) = self.with_tree(thread, |tree| {
            while positions.start < positions.end {
                tree.apply(ring[positions.start as usize % ring.len()].get())?;
                positions.start += 1;
                // A kill may come at any event, and the reader goes on from there.
                thread.call_nodes.set(tree.used as u64);
                thread.call_depth.set(tree.depth as u64);
                thread.calls_applied.set(positions.start);
            }
            Ok(())
        }) {
            if self.grow(writer, file, full).is_none() {
                positions.start += 1;
                thread.dropped.add(1);
            }
        }
    }

    pub fn with_tree<R>(&mut self, thread: &Thread, work: impl FnOnce(&mut Tree) -> R) -> R {
        let start = if self.start.is_null() { ptr::dangling_mut::<Node>().cast() } else { self.start };
        let (nodes, frames) = (self.node_bytes / size_of::<Node>(), self.frame_bytes / size_of::<Frame>());
        // SAFETY: the three parts lie apart within the reservation, or are empty, and any bits are valid.
        let (nodes, frames, index) = unsafe {
            (
                slice::from_raw_parts_mut(start.cast::<Node>(), nodes),
                slice::from_raw_parts_mut(start.wrapping_add(NODE_BYTES).cast::<Frame>(), frames),
                slice::from_raw_parts_mut(start.wrapping_add(NODE_BYTES + FRAME_BYTES).cast(), 2 * nodes),
            )
        };
        let used = nodes.len().min(thread.call_nodes.get() as usize);
        let depth = frames.len().min(thread.call_depth.get() as usize);
        work(&mut Tree { nodes, index, frames, used, depth })
    }

    /// Doubles a part. If the file cannot grow, the tree goes on in private memory.
    fn grow(&mut self, writer: &Writer, file: &ProfileFile, full: Full) -> Option<()> {
        if self.start.is_null() {
            self.start = sys::reserve(BYTES)?.as_ptr();
        }
        let (kind, offset, bytes, limit) = match full {
            Full::Nodes => (chunk::CALL_NODES, 0, &mut self.node_bytes, NODE_BYTES),
            Full::Frames => (chunk::CALL_FRAMES, NODE_BYTES, &mut self.frame_bytes, FRAME_BYTES),
        };
        let more = (*bytes < limit).then_some(LARGEST_PAGE.max(*bytes))?;
        // SAFETY: the range lies in the reservation, past all that is in use.
        unsafe { file.map(kind, writer.number, self.start.add(offset + *bytes), more) };
        *bytes += more;
        if full == Full::Nodes {
            self.with_tree(writer.thread, |tree| tree.reindex());
        }
        Some(())
    }

    /// Lets go of the parent's tree, in the child of a fork.
    pub fn forget(&mut self) {
        if !self.start.is_null() {
            // SAFETY: the reservation is this store's own, and no view of it is left.
            unsafe { sys::release(self.start, BYTES) };
        }
        *self = Self { start: ptr::null_mut(), node_bytes: 0, frame_bytes: 0 };
    }
}
