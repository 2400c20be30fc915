//! One function's decisions, before they go into the plan.

use std::collections::BTreeMap;

use super::candidate::{Choices, Driver, Leaders};
use super::heat::Heat;
use crate::plan::{self, Reason};

pub struct Draft<'a> {
    pub heat: &'a Heat<'a>,
    pub choices: Choices,
    pub leaders: Leaders,
    pub regions: Vec<Region>,
    /// Its loops that some site wants to run a scout, and those of them that no region holds.
    pub drivers: BTreeMap<Driver, Driven>,
    pub refused_drivers: BTreeMap<Driver, Reason>,
    pub scouts: Vec<plan::Scout>,
    /// For each scouted site, the lanes of a scout that fetches for it.
    pub lanes: BTreeMap<usize, u32>,
}

/// What one loop's scout would do for all its sites, in cycles.
#[derive(Clone, Copy, Debug, Default)]
pub struct Driven {
    pub hidden: f64,
    pub cost: f64,
}

/// A loop that is switched as one.
#[derive(Clone)]
pub struct Region {
    pub id: usize,
    /// The sites that have a prefetch of their own in it.
    pub sites: Vec<usize>,
    /// The loops in it that run scouts.
    pub drivers: Vec<Driver>,
    /// The cycles that it saves, with the margin taken off.
    pub value: f64,
}

impl<'a> Draft<'a> {
    pub fn new(heat: &'a Heat<'a>, choices: Choices, leaders: Leaders) -> Self {
        let (regions, drivers, refused_drivers, scouts, lanes) = Default::default();
        Self { heat, choices, leaders, regions, drivers, refused_drivers, scouts, lanes }
    }

    /// Refuses a site, and those that would have shared its prefetch.
    pub fn refuse(&mut self, site: usize, reason: Reason) {
        let sharing = self.leaders.iter().filter(|(_, led)| led.0 == site).map(|(&member, _)| member);
        self.choices.extend(sharing.chain([site]).map(|member| (member, Err(reason))));
    }

    pub fn is_scouted(&self, site: usize) -> bool {
        self.choices.get(&site).is_some_and(|choice| choice.as_ref().is_ok_and(|it| it.is_scout()))
    }

    /// The loop that switches one of its drivers, or why there is none.
    pub fn verdict_on(&self, driver: Driver) -> Result<usize, Reason> {
        let region = self.regions.iter().find(|region| region.drivers.contains(&driver));
        region.map(|region| region.id).ok_or_else(|| self.refused_drivers[&driver])
    }
}
