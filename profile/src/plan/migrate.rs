//! Brings the plans of earlier releases up to today's format.

use forerun_model::nest::Monomial;
use forerun_model::parametric::Number::{Constant, Parameter};
use forerun_model::parametric::{Addend, Bound, Parametric};
use forerun_runtime::prefetch::nest::Window;
use serde_json::{Value, json};

use super::Generator;

/// Version 2 names the variants of a look-ahead, which version 1 spelled with three numbers. And it has nests where
/// version 1 had three fixed generators.
pub fn from_version_1(plan: &mut Value) {
    let sites = elements(plan, "functions").flat_map(|function| elements(function, "sites"));
    for generator in sites.filter_map(|site| site.pointer_mut("/prefetch/generator")) {
        let number = |name: &str| generator[name].as_u64().unwrap_or(0);
        let nest =
            match (generator["kind"].as_str(), generator["bytes"].as_i64(), generator["period"].as_i64()) {
                (Some("look-ahead"), ..) => {
                    let variant = match (number("outer"), number("inner_trips")) {
                        (0, _) if generator["across_entries"] == true => "across-invocations",
                        (0, _) => "own-loop",
                        (1, 2..) => "row",
                        _ => "row-start",
                    };
                    generator["variant"] = json!(variant);
                    continue;
                }
                (Some("stride"), Some(bytes), _) => {
                    let number = if generator["bind"] == false { Constant } else { Parameter };
                    Parametric::cycle(number(1), vec![number(bytes)])
                }
                // Its steps were not stored, nor whether they differ.
                (Some("periodic"), _, Some(period)) if period <= Window::LONGEST as i64 => {
                    let period = period.max(2);
                    Parametric::cycle(Parameter(period), vec![Parameter(0); period as usize])
                }
                (Some("periodic"), _, Some(length)) => rows(length),
                (Some("rows"), ..) => rows(Bound::ENDLESS),
                _ => continue,
            };
        *generator = json!(Generator::Nest(nest));
    }
}

/// Planes of rows, whose starts are quadratic in the row, and whose strides and lengths are linear in it.
fn rows(length: i64) -> Parametric {
    let terms = [(1, 0), (2, 0), (0, 1), (1, 1)].map(|(row, column)| Addend {
        powers: Monomial::ONE.with(0, row).with(1, column),
        values: vec![Parameter(0)],
    });
    let loops = [(Bound::ENDLESS, Vec::new()), (length, vec![Parameter(0)])]
        .map(|(count, slopes)| Bound { count: Parameter(count), slopes });
    Parametric { loops: loops.into(), terms: terms.into(), period: Constant(1), phases: Constant(1) }
        .in_a_loop()
}

fn elements<'a>(object: &'a mut Value, name: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.get_mut(name).and_then(Value::as_array_mut).into_iter().flatten()
}
