//! The generators that run inside a hot loop, beside the live address.
//!
//! Their shape is fixed here, and their numbers are variables that the runtime binds. Each step
//! yields the address that the model gives a set number of accesses on.

use std::mem::offset_of;

use forerun_runtime::prefetch::abi::Kind;
use forerun_runtime::prefetch::{Periodic, Replay, Rows, Stride, Wheel};

use crate::routine::{Array, Contents, Expr, Op, Routine, Stmt, Var};

/// A routine whose state the runtime shares.
#[derive(Clone, Debug)]
pub struct LiveGenerator {
    /// The step.
    pub routine: Routine,
    /// The variable that holds the live address during a step.
    pub live: Var,
    /// If this holds, the runtime must see the live address before the step.
    pub surprise: Option<Expr>,
    /// Unless this holds too: then these statements deal with the surprise.
    pub absorbed: Option<(Expr, Vec<Stmt>)>,
    /// The other variables, with their byte offsets in the runtime's state.
    pub fields: Vec<(Var, usize)>,
    /// Where each of the routine's arrays lies.
    pub places: Vec<Place>,
}

/// Where an array lies.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// At this byte offset in the runtime's state.
    State(usize),
    /// At the address in this variable, which the runtime keeps within its own memory.
    At(Var),
}

impl LiveGenerator {
    /// The generator of one kind.
    pub fn new(kind: Kind) -> Self {
        let mut routine = Routine::default();
        let live = routine.variable("live", 0);
        let mut generator =
            Self { routine, live, surprise: None, absorbed: None, fields: Vec::new(), places: Vec::new() };
        generator.routine.step = match kind {
            Kind::Stride => generator.stride(),
            Kind::Periodic => generator.periodic(),
            Kind::Rows => generator.rows(),
            Kind::Replay => generator.replay(),
        };
        generator
    }

    fn field(&mut self, name: &str, offset: usize) -> Var {
        let variable = self.routine.variable(name, 0);
        self.fields.push((variable, offset));
        variable
    }

    fn array(&mut self, name: &str, words: usize, place: Place) -> Array {
        self.places.push(place);
        self.routine.array(name, Contents::State(words))
    }

    /// `live + offset`. Now and then the runtime asks for some addresses, to check the offset against.
    fn stride(&mut self) -> Vec<Stmt> {
        let wanted = self.field("wanted", offset_of!(Stride, wanted));
        let offset = self.field("offset", offset_of!(Stride, offset));
        let samples = self.array("samples", Stride::SAMPLES, Place::State(offset_of!(Stride, samples)));
        let sample = vec![
            Stmt::Set(wanted, (wanted - 1) & (Stride::SAMPLES as u64 - 1)),
            Stmt::SetElement(samples, wanted & (Stride::SAMPLES as u64 - 1), self.live.into()),
        ];
        vec![Stmt::Yield(self.live + offset), Stmt::If(wanted.into(), sample, Vec::new())]
    }

    /// `slope[j] * intervals + latest[j]`, for the position `j` that the target has in the period.
    /// While the slopes are steady, the live address plus an offset from the wheel does instead.
    fn periodic(&mut self) -> Vec<Stmt> {
        let count = self.field("count", offset_of!(Periodic, count));
        let near = self.field("near", offset_of!(Periodic, near));
        let far = self.field("far", offset_of!(Periodic, far));
        let intervals = self.field("intervals", offset_of!(Periodic, intervals));
        let recent = self.array("recent", Periodic::RECENT, Place::State(offset_of!(Periodic, recent)));
        let quiet = self.field("quiet", offset_of!(Periodic, quiet));
        let place = self.field("place", offset_of!(Periodic, wheel.place));
        let offsets = self.array("offsets", Wheel::PLACES, Place::State(offset_of!(Periodic, wheel.offsets)));
        let following =
            self.array("following", Wheel::PLACES, Place::State(offset_of!(Periodic, wheel.following)));
        let mask = Periodic::RECENT as u64 - 1;
        let back = |accesses: Var| recent.at((count - accesses) & mask);
        let by_position = vec![Stmt::Yield((back(near) - back(far)) * intervals + back(near))];
        let by_wheel =
            vec![Stmt::Yield(self.live + offsets.at(place)), Stmt::Set(place, following.at(place))];
        let watchful = vec![
            Stmt::SetElement(recent, count & mask, self.live.into()),
            Stmt::If(place.into(), by_wheel.clone(), by_position),
            Stmt::Set(count, count + 1),
        ];
        vec![Stmt::If(quiet.into(), by_wheel, watchful)]
    }

    /// A second cursor that walks the nest ahead of the live one, from row to row.
    fn rows(&mut self) -> Vec<Stmt> {
        let expected = self.field("expected", offset_of!(Rows, expected));
        let stride = self.field("stride", offset_of!(Rows, stride));
        let seen = self.field("seen", offset_of!(Rows, seen));
        let ahead = self.field("ahead", offset_of!(Rows, ahead));
        let ahead_stride = self.field("ahead_stride", offset_of!(Rows, ahead_stride));
        let left = self.field("left", offset_of!(Rows, left));
        let next = self.field("next", offset_of!(Rows, next));
        let starts = self.array("starts", Rows::COMING, Place::State(offset_of!(Rows, starts)));
        let strides = self.array("strides", Rows::COMING, Place::State(offset_of!(Rows, strides)));
        let lengths = self.array("lengths", Rows::COMING, Place::State(offset_of!(Rows, lengths)));
        let row = || next & (Rows::COMING as u64 - 1);
        self.surprise = Some(Op::NotEqual.of(self.live, expected));
        let enter_next_row = vec![
            Stmt::Set(ahead, starts.at(row())),
            Stmt::Set(ahead_stride, strides.at(row())),
            Stmt::Set(left, lengths.at(row())),
            Stmt::Set(next, next + 1),
        ];
        vec![
            Stmt::If(Op::Equal.of(left, 0), enter_next_row, Vec::new()),
            Stmt::Yield(ahead.into()),
            Stmt::Set(ahead, ahead + ahead_stride),
            Stmt::Set(left, left - 1),
            Stmt::Set(expected, self.live + stride),
            Stmt::Set(seen, seen + 1),
        ]
    }

    /// `T[t + distance]`, where `T` is what an earlier walk taught.
    fn replay(&mut self) -> Vec<Stmt> {
        let cursor = self.field("cursor", offset_of!(Replay, cursor));
        let distance = self.field("distance", offset_of!(Replay, distance));
        let learned = self.array("learned", 0, Place::At(cursor));
        let frontier = self.field("frontier", offset_of!(Replay, frontier));
        let limit = self.field("limit", offset_of!(Replay, limit));
        let unlearned = self.array("unlearned", 0, Place::At(frontier));
        self.surprise = Some(Op::NotEqual.of(self.live, learned.at(0)));
        // `T[t] = accessed address`, while the cursor marks time.
        let learn = vec![
            Stmt::SetElement(unlearned, 0.into(), self.live.into()),
            Stmt::Set(frontier, frontier + 8),
            Stmt::Set(cursor, cursor - 8),
        ];
        self.absorbed = Some((Op::Below.of(frontier, limit), learn));
        vec![Stmt::Yield(learned.at(distance)), Stmt::Set(cursor, cursor + 8)]
    }
}
