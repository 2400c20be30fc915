//! What a program's plan says of its prefetched sites.

use anyhow::Result;
use forerun_profile::plan::Plan;

use crate::builds::Build;
use crate::catalog::Program;
use crate::workshop::Workshop;

/// A paragraph for each prefetched site, with its nest; those that stall most come first.
pub fn describe(workshop: &Workshop, program: &Program) -> Result<String> {
    let plan = Plan::load(&Build::Forerun.folder(workshop, program).join("plan.json"))?;
    let mut sites: Vec<_> = plan.prefetches().collect();
    sites.sort_by_key(|(_, site, _)| std::cmp::Reverse(site.evidence.stall_percent));
    let mut paragraphs = Vec::new();
    for (function, site, prefetch) in sites {
        let (file, line, name) = (&site.location.file, site.location.line, &function.id.name);
        let nest: String = site.evidence.nest.iter().map(|line| format!("    {line}\n")).collect();
        paragraphs.push(format!("{file}:{line} in {name}: {prefetch}\n{nest}"));
    }
    Ok(paragraphs.join("\n"))
}
