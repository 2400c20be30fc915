//! The generators that run inside a hot loop, beside the live address.
//!
//! Their variables are fields of the runtime's state, which binds their numbers. Each step yields the address that
//! the model gives a set number of accesses on.

use std::mem::offset_of;

use forerun_model::parametric::Parametric;
use forerun_runtime::prefetch::Replay;
use forerun_runtime::prefetch::abi::Kind;
use forerun_runtime::prefetch::nest::{Binder, Cursor, Cycle, NUMBERS, Odometer, Window, slot};

use crate::nest::{self, Home};
use crate::routine::{Array, Contents, Expr, Op, Routine, Stmt, Var};

/// A routine whose state the runtime shares.
#[derive(Clone, Debug)]
pub struct LiveGenerator {
    /// Whose state it shares.
    pub kind: Kind,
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
    /// The generator of a [checked](nest::check) nest.
    pub fn of_nest(nest: &Parametric) -> Self {
        match nest.steps() {
            Some(steps) => Self::new(Kind::Cycle, |it| it.cycle(steps.len() > 1)),
            None => Self::new(Kind::Odometer, |it| it.odometer(nest)),
        }
    }

    /// The generator that replays an earlier walk.
    pub fn of_replay() -> Self {
        Self::new(Kind::Replay, Self::replay)
    }

    fn new(kind: Kind, step: impl FnOnce(&mut Self) -> Vec<Stmt>) -> Self {
        let mut routine = Routine::default();
        let live = routine.variable("live", 0);
        let mut generator = Self {
            kind,
            routine,
            live,
            surprise: None,
            absorbed: None,
            fields: Vec::new(),
            places: Vec::new(),
        };
        generator.routine.step = step(&mut generator);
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

    /// Now and then the runtime asks for some addresses, to check the cycle against.
    fn cycle(&mut self, is_uneven: bool) -> Vec<Stmt> {
        let (mut step, address) = if is_uneven {
            let place = self.field("place", offset_of!(Cycle, place));
            let step = self.field("step", offset_of!(Cycle, offset));
            let periods = self.field("periods", offset_of!(Cycle, periods));
            let arrays = [("latest", offset_of!(Cycle, latest)), ("following", offset_of!(Cycle, following))];
            let arrays = arrays.map(|(name, offset)| self.array(name, Window::LONGEST, Place::State(offset)));
            nest::uneven_cycle([self.live, place, step, periods], arrays)
        } else {
            (Vec::new(), self.live + self.field("offset", offset_of!(Cycle, offset)))
        };
        let wanted = self.field("wanted", offset_of!(Cycle, window.wanted));
        let samples = self.array("samples", Window::SAMPLES, Place::State(offset_of!(Cycle, window.samples)));
        let sample = vec![
            Stmt::Set(wanted, (wanted - 1) & (Window::SAMPLES as u64 - 1)),
            Stmt::SetElement(samples, wanted & (Window::SAMPLES as u64 - 1), self.live.into()),
        ];
        step.extend([Stmt::Yield(address), Stmt::If(wanted.into(), sample, Vec::new())]);
        step
    }

    /// One cursor checks the live address, and the other runs ahead.
    fn odometer(&mut self, nest: &Parametric) -> Vec<Stmt> {
        let numbers =
            self.array("numbers", Binder::WORDS, Place::State(offset_of!(Odometer, binder.numbers)));
        let [live, ahead] = [offset_of!(Odometer, binder.live), offset_of!(Odometer, ahead)].map(|start| {
            let phase = self.field("phase", start + offset_of!(Cursor, phase));
            nest::Odometer::new(nest, &mut InState { generator: self, start, numbers, phase })
        });
        let differs = Op::NotEqual.of(self.live, live.address);
        if nest.period.value() == 1 {
            self.surprise = Some(differs);
            return [ahead.advance, vec![Stmt::Yield(ahead.address.into())], live.advance].concat();
        }
        let left = self.field("accesses_left", offset_of!(Odometer, left));
        let offset = self.field("offset", offset_of!(Odometer, offset));
        let period = self.field("period", offset_of!(Odometer, period));
        self.surprise = Some(Op::Equal.of(left, 0) & differs);
        let advance =
            [ahead.advance, vec![Stmt::Set(offset, ahead.address - self.live)], live.advance].concat();
        let (step, address) = nest::periodic([self.live, left, offset], period.into(), advance);
        [step, vec![Stmt::Yield(address)]].concat()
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

/// A cursor in the runtime's state, whose parameters are those of its phase.
struct InState<'a> {
    generator: &'a mut LiveGenerator,
    start: usize,
    numbers: Array,
    phase: Var,
}

impl InState<'_> {
    fn number(&self, slot: usize) -> Expr {
        self.numbers.at((self.phase & (Binder::WORDS - NUMBERS) as u64) + slot as u64)
    }
}

impl Home for InState<'_> {
    fn variable(&mut self, name: String, offset: usize) -> Var {
        self.generator.field(&name, self.start + offset)
    }

    fn parameter(&mut self, _name: String, slot: usize, _trained: i64) -> Expr {
        self.number(slot)
    }

    fn next_phase(&mut self) -> Vec<Stmt> {
        let previous = self.variable("previous".into(), offset_of!(Cursor, previous));
        vec![Stmt::Set(previous, self.phase.into()), Stmt::Set(self.phase, self.number(slot::NEXT))]
    }
}
