//! Improves a plan by experiment: first each of its sites, from the least sure on, then its distances.

use anyhow::Result;
use forerun_profile::plan::{Decision, Generator, MAX_DISTANCE, MAX_LANES, Plan, Reason};
use forerun_report::names::qualified;

use super::speedup::Speedup;

/// The useful distances span about 16 to 128, so steps of this factor cross them in two or three trials.
const DISTANCE_STEP: f64 = 3.0;
/// Each trial costs a whole build. More sites than this are tried in groups.
const SITE_TRIALS: usize = 8;
/// A site that gains less than this is not worth its code.
const WORTHWHILE: f64 = 1.01;

/// Builds plans and times them.
pub trait Laboratory {
    /// How much faster `plan` is than the best so far, or none if time has run out. Timing may stop once the result is
    /// `settled`. About so many trials are `left` after this one.
    fn try_out(
        &mut self,
        title: &str,
        left: usize,
        plan: &Plan,
        settled: fn(&Speedup) -> bool,
    ) -> Result<Option<Speedup>>;
    /// Makes the plan that was last tried the best so far.
    fn adopt(&mut self, plan: &Plan) -> Result<()>;
}

/// A site, as its function's position in the plan and its first access.
type SiteId = (usize, u32);

/// The best plan that was found. The laboratory starts with `plan` as its best.
pub fn tune(mut plan: Plan, laboratory: &mut impl Laboratory) -> Result<Plan> {
    let (sites, factors) = (least_certain_sites(&plan), [DISTANCE_STEP, DISTANCE_STEP.recip()]);
    let mut groups = sites.chunks(sites.len().div_ceil(SITE_TRIALS).max(1));
    while let Some(group) = groups.next() {
        let other = without(&plan, group);
        // The last sites are judged by the closing comparison with the plain build.
        if other.prefetches().next().is_none() {
            break;
        }
        let (title, left) =
            (format!("trying without {}", describe(&plan, group)), groups.len() + factors.len());
        let settled = |it: &Speedup| it.high < 1.0 || it.low * WORTHWHILE > 1.0;
        let Some(speedup) = laboratory.try_out(&title, left, &other, settled)? else { return Ok(plan) };
        if speedup.estimate * WORTHWHILE > 1.0 && speedup.high >= 1.0 {
            laboratory.adopt(&other)?;
            plan = other;
        }
    }

    for (left, factor) in (0..factors.len()).rev().zip(factors) {
        let start = plan.clone();
        while let Some(other) = Some(scaled(&plan, factor)).filter(|other| *other != plan) {
            let title = format!("trying {}", distances(&other));
            let speedup =
                laboratory.try_out(&title, left, &other, |it| it.low > 1.0 || it.high < WORTHWHILE)?;
            if speedup.is_none_or(|it| it.low <= 1.0) {
                break;
            }
            laboratory.adopt(&other)?;
            plan = other;
        }
        if plan != start {
            break;
        }
    }
    Ok(plan)
}

/// The plan with every site refused as gaining nothing.
pub fn without_any(plan: &Plan) -> Plan {
    without(plan, &least_certain_sites(plan))
}

fn scaled(plan: &Plan, factor: f64) -> Plan {
    let scale = |distance: u32| (f64::from(distance) * factor).round() as u32;
    // A scout with one lane is of another kind.
    let lanes = |lanes: u32| if lanes == 1 { 1 } else { scale(lanes).clamp(2, MAX_LANES) };
    let mut plan = plan.clone();
    for site in plan.functions.iter_mut().flat_map(|function| &mut function.sites) {
        let Decision::Prefetch(prefetch) = &mut site.decision else { continue };
        match prefetch.generator {
            Generator::Children => {}
            Generator::Scout { .. } => prefetch.distance = lanes(prefetch.distance),
            _ => prefetch.distance = scale(prefetch.distance).clamp(1, MAX_DISTANCE),
        }
    }
    let scouts = plan.functions.iter_mut().flat_map(|function| &mut function.scouts);
    scouts.filter_map(|scout| scout.driver.as_mut()).for_each(|driver| driver.lanes = lanes(driver.lanes));
    plan
}

fn without(plan: &Plan, dropped: &[SiteId]) -> Plan {
    let mut plan = plan.clone();
    for (index, function) in plan.functions.iter_mut().enumerate() {
        for site in &mut function.sites {
            let leader = if let Decision::SharedWith(leader) = site.decision { leader } else { site.access };
            if dropped.contains(&(index, leader)) {
                site.decision = Decision::Refused(Reason::NoGain);
            }
        }
    }
    plan.drop_idle_scouts();
    plan
}

/// The prefetched sites, those of which the plan expects least first.
fn least_certain_sites(plan: &Plan) -> Vec<SiteId> {
    let mut sites = Vec::new();
    for (index, function) in plan.functions.iter().enumerate() {
        let prefetched = function.sites.iter().filter_map(|site| match &site.decision {
            Decision::Prefetch(prefetch) => Some((site, prefetch.gain)),
            _ => None,
        });
        sites
            .extend(prefetched.map(|(site, gain)| {
                ((gain.run_permille, site.evidence.stall_percent), (index, site.access))
            }));
    }
    sites.sort();
    sites.into_iter().map(|(_, site)| site).collect()
}

fn distances(plan: &Plan) -> String {
    let all = || plan.prefetches().map(|(_, _, prefetch)| prefetch.distance);
    match (all().min().unwrap_or(0), all().max().unwrap_or(0)) {
        (least, most) if least == most => format!("distance {least}"),
        (least, most) => format!("distances {least} to {most}"),
    }
}

fn describe(plan: &Plan, group: &[SiteId]) -> String {
    let (function, access) = (&plan.functions[group[0].0], group[0].1);
    let site = function.sites.iter().find(|site| site.access == access);
    let place =
        site.map(|site| format!(" at {}:{}", site.location.file, site.location.line)).unwrap_or_default();
    let others = if group.len() > 1 { format!(" and {} more", group.len() - 1) } else { String::new() };
    format!("the site in {}{place}{others}", qualified(&function.id.name))
}

#[cfg(test)]
mod tests {
    use forerun_profile::plan::{Function, Prefetch, Site};

    use super::*;

    /// A machine on which access 0 gains most at one distance, access 1 gains nothing, and access 3 harms.
    struct Simulated {
        ideal: f64,
        best: f64,
        last: f64,
    }

    impl Simulated {
        fn seconds(&self, plan: &Plan) -> f64 {
            let effect = |(_, site, prefetch): (_, &Site, &Prefetch)| match site.access {
                0 => 0.3 + 0.1 * (f64::from(prefetch.distance) / self.ideal).ln().abs(),
                3 => 1.2,
                _ => 1.0,
            };
            plan.prefetches().map(effect).product()
        }
    }

    impl Laboratory for Simulated {
        fn try_out(
            &mut self,
            _: &str,
            _: usize,
            plan: &Plan,
            _: fn(&Speedup) -> bool,
        ) -> Result<Option<Speedup>> {
            self.last = self.seconds(plan);
            Ok(Some(Speedup::from_ratios(&[0.995, 1.0, 1.005].map(|noise| noise * self.best / self.last))))
        }

        fn adopt(&mut self, _: &Plan) -> Result<()> {
            self.best = self.last;
            Ok(())
        }
    }

    fn prefetch(distance: u32) -> Decision {
        let generator = Generator::Replay;
        Decision::Prefetch(Prefetch {
            generator,
            distance,
            lines: vec![0],
            write: false,
            governed_loop: 0,
            gain: Default::default(),
        })
    }

    fn plan(decisions: [Decision; 4]) -> Plan {
        let site = |(access, decision)| Site {
            access,
            location: <_>::default(),
            evidence: <_>::default(),
            decision,
        };
        let sites = (0..).zip(decisions).map(site).collect();
        Plan { functions: vec![Function { sites, ..<_>::default() }], ..<_>::default() }
    }

    #[test]
    fn finds_the_best_distance_and_drops_what_does_not_help() {
        let start = plan([prefetch(27), prefetch(27), Decision::SharedWith(1), prefetch(27)]);
        for ideal in [3, 27, 243] {
            let mut machine = Simulated { ideal: f64::from(ideal), best: 0.0, last: 0.0 };
            machine.best = machine.seconds(&start);
            let dropped = || Decision::Refused(Reason::NoGain);
            let expected = plan([prefetch(ideal), dropped(), dropped(), dropped()]);
            assert_eq!(tune(start.clone(), &mut machine).unwrap(), expected);
        }
    }
}
