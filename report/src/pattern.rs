//! Says in plain words how a site's addresses move.

use forerun_profile::plan::{Decision, Evidence, Generator, Prefetch, Reason, Role};

use crate::words::grouped;

const STILL: &str = "the same address";

/// A site's pattern. `decision` is its own, or that of the site whose prefetch it shares.
pub fn describe(evidence: &Evidence, decision: &Decision) -> String {
    if !evidence.nest.is_empty() {
        let partly = match evidence.coverage_percent {
            90.. => "",
            50.. => "mostly ",
            _ => "irregular; at times ",
        };
        return format!("{partly}{}", of_nest(evidence));
    }
    let generator = match decision {
        Decision::Prefetch(Prefetch { generator, .. }) => generator,
        Decision::Refused(Reason::TooFewSamples | Reason::Rare) => return "too few samples to tell".into(),
        Decision::Refused(Reason::HardwareCovers) => return "small, uneven steps".into(),
        _ => return "irregular".into(),
    };
    match generator {
        Generator::LookAhead(_) | Generator::Scout { .. } => {
            "irregular, but computed from values that are known early"
        }
        Generator::Children => "irregular: a search that follows one of several links",
        Generator::Replay => "irregular, but the same walk comes again",
        Generator::Nest(nest) if nest.steps().is_none() => "rows of even steps, at uneven places",
        Generator::Nest(_) => "mostly even steps, with interruptions",
    }
    .into()
}

fn of_nest(evidence: &Evidence) -> String {
    if evidence.nest.iter().any(|line| line.contains("T[")) {
        return "an uneven walk that comes again in the same order".into();
    }
    let number = |name: &str| evidence.numbers.iter().find(|it| it.name == name).map(|it| &it.values[..]);
    let within = match (number("step of the innermost loop"), number("period of the innermost loop")) {
        (Some(steps), Some(periods)) => {
            format!("a cycle of {} steps that moves {} each time round", either(periods), moves(steps))
        }
        (Some([0]), None) => STILL.into(),
        (Some(steps), None) => format!("{} at each access", moves(steps)),
        (None, _) => "steps that change by a formula".into(),
    };
    let planes = match number("step of the loop 2 out") {
        None | Some([0]) => String::new(),
        Some(steps) => format!("; each group of rows starts {} from the last", moves(steps)),
    };
    let rows = match (number("length of the innermost loop"), number("step of the loop 1 out")) {
        (None, None) => return within,
        (Some(lengths), Some(steps)) if within == STILL => {
            return format!("{STILL} {} times, then {}{planes}", either(lengths), moves(steps));
        }
        (Some(lengths), _) => format!("{within}, in rows of {}", either(lengths)),
        (None, Some(_)) => format!("{within}, in rows of changing length"),
    };
    match number("step of the loop 1 out") {
        Some([0]) => format!("{rows} that start at the same place{planes}"),
        Some(steps) => format!("{rows}; each row starts {} from the last{planes}", moves(steps)),
        None => rows,
    }
}

/// The values that different runs gave.
fn either(values: &[i64]) -> String {
    values.iter().map(|value| grouped(value.unsigned_abs())).collect::<Vec<_>>().join(" or ")
}

fn moves(steps: &[i64]) -> String {
    let direction = match (steps.iter().all(|&step| step >= 0), steps.iter().all(|&step| step <= 0)) {
        (true, _) => "up",
        (_, true) => "down",
        _ => "up or down",
    };
    format!("{} {} {direction}", either(steps), if matches!(steps, [1 | -1]) { "byte" } else { "bytes" })
}

/// What comparing several training runs showed, if there were several.
pub fn across_inputs(evidence: &Evidence) -> Option<String> {
    let list = |role, heading: &str| {
        let numbers = evidence.numbers.iter().filter(|number| number.role == role).map(|number| {
            let values: Vec<_> = number.values.iter().map(i64::to_string).collect();
            format!("{} ({})", number.name, values.join(", "))
        });
        numbers.reduce(|list, number| format!("{list}, {number}")).map(|list| format!("{heading}: {list}"))
    };
    let lists =
        [list(Role::Constant, "the same in every run"), list(Role::Parameter, "depends on the input")];
    lists.into_iter().flatten().reduce(|constant, parameter| format!("{constant}; {parameter}"))
}

/// How a generator works, for a reader who has not met it.
pub fn how(generator: &Generator) -> &'static str {
    match generator {
        Generator::LookAhead(_) => {
            "The loop works out the address that a later iteration will use, and asks for that memory now."
        }
        Generator::Nest(nest) if nest.steps().is_some() && nest.period.value() == 1 => {
            "The loop adds a multiple of the step to the current address, and asks for that memory now."
        }
        Generator::Nest(nest) if nest.steps().is_some() => {
            "The program learns how far apart the rows or cycles lie, and asks for the next early."
        }
        Generator::Nest(_) => {
            "The loop runs a second copy of the nest's counters ahead, and asks for that memory now."
        }
        Generator::Children => {
            "The search asks for every node that it may go to next, before it has chosen one."
        }
        Generator::Scout { .. } => {
            "A copy of the code, without its stores, runs the coming iterations side by side and asks for their memory."
        }
        Generator::Replay => {
            "The program notes the addresses of one walk, and asks for them early when the walk comes again."
        }
    }
}

#[cfg(test)]
mod tests {
    use forerun_profile::plan::Number;

    use super::*;

    /// The words for a nest with these steps, innermost first, in rows of 4.
    fn words(coverage_percent: u32, steps: &[i64]) -> String {
        let number =
            |name: &str, value| Number { name: name.into(), values: vec![value], role: Role::Untested };
        let names = ["step of the innermost loop", "step of the loop 1 out", "step of the loop 2 out"];
        let mut numbers: Vec<_> = names.iter().zip(steps).map(|(name, &step)| number(name, step)).collect();
        numbers.extend((steps.len() > 1).then(|| number("length of the innermost loop", 4)));
        let evidence =
            Evidence { nest: vec!["offset".into()], coverage_percent, numbers, ..Evidence::default() };
        describe(&evidence, &Decision::Refused(Reason::HardwareCovers))
    }

    #[test]
    fn every_loop_of_a_nest_is_put_into_words() {
        assert_eq!(words(68, &[128]), "mostly 128 bytes up at each access");
        assert_eq!(words(35, &[-1]), "irregular; at times 1 byte down at each access");
        assert_eq!(words(100, &[0, 4]), "the same address 4 times, then 4 bytes up");
        assert_eq!(
            words(100, &[4, 0, 16]),
            "4 bytes up at each access, in rows of 4 that start at the same place; \
             each group of rows starts 16 bytes up from the last"
        );
    }
}
