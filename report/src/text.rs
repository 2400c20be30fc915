//! The report as text, for a terminal.

use std::fmt::{self, Formatter};

use crate::Report;
use crate::site::Site;

const LEGEND: &str = "\
A site is the loads and stores of one loop that touch one object. Stall time is the time spent waiting
for memory, estimated in training. A nest is a loop that gives a site's addresses: t1, t2, ... count
iterations, and `offset` is where the data lay.";

impl fmt::Display for Report<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "{}: {}", self.title, self.headline())?;
        self.at_run_time().iter().try_for_each(|sentence| writeln!(out, "{sentence}"))?;
        if !self.sites.is_empty() {
            writeln!(out, "\n{LEGEND}")?;
        }
        self.sites.iter().try_for_each(|site| write_site(out, site))
    }
}

fn write_site(out: &mut Formatter, site: &Site) -> fmt::Result {
    writeln!(
        out,
        "\n#{}  {} of stall time  {}  in {}",
        site.rank,
        site.stall(),
        site.place(),
        site.name.short
    )?;
    let mut field = |label: &str, text: &str| writeln!(out, "    {label:9}{text}");
    if let Some(line) = site.line() {
        let before = line.before.trim_start();
        field("source", format!("{before}{}{}", line.word, line.after).trim_start())?;
        if !line.word.is_empty() {
            field("", &(" ".repeat(before.chars().count()) + &"^".repeat(line.word.chars().count())))?;
        }
    }
    field("cost", &site.cost())?;
    site.spread().iter().try_for_each(|spread| field("", spread))?;
    field("pattern", &site.pattern())?;
    let nest = site.nest();
    for (number, line) in nest.iter().enumerate() {
        field(if number == 0 { "nest" } else { "" }, line)?;
    }
    if !nest.is_empty() {
        field("coverage", &format!("{}% of the sampled addresses", site.evidence().coverage_percent))?;
    }
    site.across_inputs().iter().try_for_each(|numbers| field("inputs", numbers))?;
    field("decision", &site.decision())?;
    site.advice().iter().try_for_each(|advice| field("try", advice))
}
