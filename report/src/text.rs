//! The report as text, for a terminal.

use std::fmt::{self, Write};

use crate::Report;
use crate::site::Site;

const LEGEND: &str = "\
A site is the loads and stores at fixed offsets from one address. Stall time is the time spent waiting for
memory, estimated in training. A nest is a loop that gives a site's addresses: t1, t2, ... count
iterations, the numbers are bytes, and `offset` is where the data lay. A prefetch asks early for a line,
the 64 bytes that memory delivers at once.";

impl Report<'_> {
    /// The report as text. A line under 1% of the stall time gets only a row, unless `all` are to be explained.
    pub fn text(&self, all: bool) -> String {
        let mut text = String::new();
        self.write(&mut text, all).expect("a string takes any text");
        text
    }

    fn write(&self, out: &mut String, all: bool) -> fmt::Result {
        writeln!(out, "{}: {}", self.title, self.headline())?;
        self.verdict().iter().try_for_each(|sentence| writeln!(out, "{sentence}"))?;
        self.at_run_time().iter().try_for_each(|sentence| writeln!(out, "{sentence}"))?;
        if self.sites.is_empty() {
            return Ok(());
        }
        write_table(out, &Vec::from_iter(self.sites.iter().filter(|site| site.is_among_the_slowest())))?;
        writeln!(out, "\n{LEGEND}")?;
        let (explained, others): (Vec<_>, Vec<_>) = self.sites.iter().partition(|site| all || site.matters());
        explained.iter().try_for_each(|site| write_site(out, site))?;
        if !others.is_empty() {
            writeln!(out, "\nThe other hot lines hardly stall. --all explains them too.")?;
            write_table(out, &others)?;
        }
        Ok(())
    }
}

/// A row for each site.
fn write_table(out: &mut String, sites: &[&Site]) -> fmt::Result {
    let widest =
        |text: fn(&Site) -> String| sites.iter().map(|it| text(it).chars().count()).max().unwrap_or(0);
    let (places, outcomes) = (widest(|site| site.place()), widest(|site| site.outcome()));
    writeln!(out, "\n    stall  {:places$}  {:outcomes$}  access", "place", "decision")?;
    sites.iter().try_for_each(|site| {
        let (stall, place, outcome) = (site.stall(), site.place(), site.outcome());
        let access = site.expression().unwrap_or_else(|| format!("in {}", site.name.short));
        let line = format!("#{:<3}{stall:>5}  {place:places$}  {outcome:outcomes$}  {access}", site.rank);
        writeln!(out, "{}", line.trim_end())
    })
}

fn write_site(out: &mut String, site: &Site) -> fmt::Result {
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
    site.inlining().iter().try_for_each(|(label, place)| field(label, place))?;
    field("cost", &site.cost())?;
    site.spread().iter().try_for_each(|spread| field("", spread))?;
    site.memory().iter().try_for_each(|memory| field("memory", memory))?;
    field("pattern", &site.pattern())?;
    for (number, line) in site.nest().iter().enumerate() {
        field(if number == 0 { "nest" } else { "" }, line)?;
    }
    site.coverage().iter().try_for_each(|coverage| field("coverage", coverage))?;
    site.across_inputs().iter().try_for_each(|numbers| field("inputs", numbers))?;
    field("decision", &site.decision())?;
    site.how().filter(|_| site.is_among_the_slowest()).iter().try_for_each(|how| field("", how))?;
    site.driven_by().iter().try_for_each(|loops| field("run by", loops))?;
    site.neighbours().iter().try_for_each(|others| field("also", others))?;
    site.advice().iter().try_for_each(|advice| field("try", advice))
}
