//! The generator that stage 2 inlines for one site of a plan, made to stand alone.

use forerun_model::parametric::Number;

pub use super::standalone::Site;
use super::standalone::Standalone;
use super::{Language, c, rust};
use crate::nest::{self, Home, Odometer};
use crate::routine::{Contents, Expr, Op, Routine, Stmt, Var};

impl Home for Routine {
    fn variable(&mut self, name: String, _offset: usize) -> Var {
        Self::variable(self, name, 0)
    }

    fn parameter(&mut self, name: String, _slot: usize, trained: i64) -> Expr {
        Self::parameter(self, name, trained as u64).into()
    }

    fn next_phase(&mut self) -> Vec<Stmt> {
        Vec::new()
    }
}

/// The source of a site's generator, with its parameters as arguments. It needs no runtime.
pub fn emit(site: &Site, language: Language) -> String {
    let (mut routine, distance) = (Routine::default(), u64::from(site.distance));
    let (start, live, future) = match site.nest.steps() {
        Some(steps) => {
            let live = routine.variable("live", 0);
            let periods =
                routine.parameter("periods_ahead", distance.div_ceil(site.nest.period.value() as u64));
            if let &[step] = steps {
                let step: Expr = match step {
                    Number::Constant(bytes) => (bytes as u64).into(),
                    Number::Parameter(bytes) => routine.parameter("step", bytes as u64).into(),
                };
                let offset = routine.variable("offset", 0);
                (vec![Stmt::Set(offset, step * periods)], Some(live), live + offset)
            } else {
                let [place, step] = ["place", "step"].map(|name| routine.variable(name, 0));
                let latest = routine.array("latest", Contents::State(steps.len()));
                let following =
                    routine.array("following", Contents::Table((1..steps.len() as u64).chain([0]).collect()));
                let future;
                (routine.step, future) =
                    nest::uneven_cycle([live, place, step, periods], [latest, following]);
                (Vec::new(), Some(live), future)
            }
        }
        None => {
            let Odometer { address, mut enter_row, advance } = Odometer::new(site.nest, &mut routine);
            let (ahead, period) = (routine.variable("ahead", 1), site.nest.period.value() as u64);
            let lead = [advance.clone(), vec![Stmt::Set(ahead, ahead + 1)]].concat();
            enter_row.push(Stmt::While(Op::Below.of(ahead, distance.div_ceil(period)), lead));
            if period == 1 {
                routine.step = advance;
                (enter_row, None, address.into())
            } else {
                let [live, left, offset] =
                    ["live", "accesses_left", "offset"].map(|name| routine.variable(name, 0));
                let advance = [advance, vec![Stmt::Set(offset, address - live)]].concat();
                let period = routine.parameter("period", period).into();
                let future;
                (routine.step, future) = nest::periodic([live, left, offset], period, advance);
                (enter_row, Some(live), future)
            }
        }
    };
    let trained = routine.parameters.iter().map(|it| &routine.variables[it.0]).filter(|it| it.name != "base");
    let trained: Vec<_> = trained.map(|it| format!("{} = {}", it.name, it.initial as i64)).collect();
    let comment = vec![
        site.title.clone(),
        format!("Runs {} accesses ahead, by {}.", site.distance, site.nest),
        format!("In training: {}.", trained.join(", ")),
    ];
    let standalone = Standalone { site, comment, routine, start, live, future };
    match language {
        Language::C => c::print_site(&standalone),
        Language::Rust => rust::print_site(&standalone),
    }
}
