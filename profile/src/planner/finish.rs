//! Writes one function's part of the plan.

use rayon::prelude::*;

use super::cost::{self, Prices};
use super::draft::Draft;
use super::{Options, distance, evidence, lines, memory, regions};
use crate::plan::{self, Decision, Gain, Generator, Prefetch};
use crate::samples::Profile;

/// `stall` is that of all hot sites.
pub fn function(
    draft: &Draft,
    profile: &Profile,
    stall: f64,
    prices: &Prices,
    options: Options,
) -> plan::Function {
    let Draft { heat, choices, leaders, .. } = draft;
    let (function, distances) =
        (&heat.samples.function, distance::all(heat, choices, leaders, options.distance));
    let share = |part: f64, whole: f64, unit: f64| (unit * part / whole.max(1.0)).round().min(unit) as u32;
    let sites = choices.par_iter().map(|(&site, choice)| {
        let evidence = plan::Evidence {
            stall_percent: share(heat.rank(site), stall, 100.0),
            stall_permille: share(heat.sites[site].stalled, prices.trained_cycles, 1000.0),
            density_percent: memory::density(profile, heat, site),
            ..evidence::gather(heat, site, leaders)
        };
        let region = draft.regions.iter().find(|region| region.sites.contains(&site));
        let decision = match (choice, leaders.get(&site), region) {
            (Err(reason), ..) => Decision::Refused(*reason),
            (_, Some(&(leader, _)), _) => Decision::SharedWith(function.sites[leader].access),
            (Ok(candidate), None, region) => {
                // A scout is switched where its drivers are.
                let (region, generator) =
                    (region.filter(|_| !candidate.is_scout()), candidate.generator.clone());
                let saved = cost::saved(heat, site, choices, leaders, 1.0);
                let gain = Gain {
                    run_permille: share(saved, prices.projected_cycles, 1000.0),
                    loop_percent: region.map_or(0, |region| share(saved, heat.loops[region.id].span, 100.0)),
                };
                let (lines, write) = lines::of(heat, site, &generator, leaders);
                let is_inside = |id: &usize| region.is_some_and(|region| *id != region.id);
                let governed_loop = heat.outward(site).take_while(is_inside).count() as u32;
                let distance = match generator {
                    Generator::Scout { .. } => draft.lanes[&site],
                    Generator::Children => 1,
                    _ => distances[&site],
                };
                Decision::Prefetch(Prefetch { generator, distance, lines, write, governed_loop, gain })
            }
        };
        plan::Site {
            access: heat.site(site).access,
            location: heat.site(site).location.clone(),
            evidence,
            decision,
        }
    });
    let mut sites: Vec<_> = sites.collect();
    sites.sort_by_key(|site| site.access);
    plan::Function {
        id: function.id.clone(),
        source: function.source.clone(),
        build: function.build.clone(),
        sites,
        scouts: draft.scouts.clone(),
        entry_gate: options.governor && regions::gates_entry(draft),
    }
}
