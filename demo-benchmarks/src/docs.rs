//! Rewrites the measured parts of docs/benchmarks.md, and its charts.

use anyhow::{Context, Result, ensure};

use crate::workshop::{Workshop, read, replace};
use crate::{bench, sweep};

/// Parts for which nothing has been measured stay as they are.
pub fn update(workshop: &Workshop) -> Result<()> {
    let docs = workshop.sources.with_file_name("docs");
    let path = docs.join("benchmarks.md");
    let mut page = String::from_utf8(read(&path)?)?;
    let (programs, kernels) = (bench::results(workshop)?, sweep::results(workshop)?);
    ensure!(
        !programs.is_empty() || !kernels.is_empty(),
        "there are no results; run `make bench` or `make sweep`"
    );

    for (name, results, table, chart) in [
        ("bench", &programs, bench::table(&programs), bench::chart(&programs)),
        ("sweep", &kernels, sweep::table(&kernels), sweep::chart(&kernels)),
    ] {
        if !results.is_empty() {
            replace(&docs.join(format!("{name}.svg")), &chart)?;
            page = fill(&page, name, &format!("{table}\n![The table as a chart]({name}.svg)\n"))?;
        }
    }
    replace(&path, &page)?;
    eprintln!("updated {}", path.display());
    Ok(())
}

/// The page with `text` between the two marks of `name`.
fn fill(page: &str, name: &str, text: &str) -> Result<String> {
    let (begin, end) = (format!("<!-- begin {name} -->"), format!("<!-- end {name} -->"));
    let parts = page.split_once(&begin).and_then(|(before, rest)| Some((before, rest.split_once(&end)?.1)));
    let (before, after) =
        parts.with_context(|| format!("benchmarks.md lacks the lines {begin} and {end}; restore them"))?;
    Ok(format!("{before}{begin}\n{text}{end}{after}"))
}

#[cfg(test)]
mod tests {
    use super::fill;

    #[test]
    fn only_the_marked_part_changes() {
        let page = "a\n<!-- begin x -->\nold\n<!-- end x -->\nb\n";
        assert_eq!(fill(page, "x", "new\n").unwrap(), page.replace("old", "new"));
        assert!(fill(page, "y", "").unwrap_err().to_string().contains("begin y"));
    }
}
