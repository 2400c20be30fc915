//! Opens pages in headless Chromium, and asks what it made of them.

use serde_json::Value;

use crate::support::{Project, Run};

/// Runs after the page has loaded, and replaces it with what it saw.
const PROBE: &str = r#"<script>onload = () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const visible = selector => all(selector).filter(element => element.checkVisibility());
  const inside = (part, whole) => part.left >= whole.left - 1 && part.right <= whole.right + 1
    && part.top >= whole.top - 1 && part.bottom <= whole.bottom + 1;
  const seen = {
    text: all('body > :not(script)').map(element => element.textContent).join('\n'),
    tags: [...new Set(all('body *:not(script)').map(element => element.localName))],
    scripts: all('script').length - 1,
    fetched: performance.getEntriesByType('resource').length,
    too_wide: document.documentElement.scrollWidth > innerWidth,
    clipped: visible('svg text, svg path:not([d=""])').filter(element =>
      !inside(element.getBoundingClientRect(), element.closest('svg').getBoundingClientRect())).length,
    dead_links: all('[href]').filter(link => !document.getElementById(link.getAttribute('href').slice(1))).length,
    cards: all('details.card').length,
    open_cards: all('details[open]').length,
    marks: all('mark').map(element => element.textContent),
    drawn: Object.fromEntries(['path.samples', 'path.modelled', 'path.predicted', '.latency rect', '.calls rect']
      .map(selector => [selector, visible(selector).filter(element => element.getBBox().width > 0).length])),
  };
  document.body.textContent = 'SEEN ' + JSON.stringify(seen).replace(/[<>&\u00a0]/g,
    c => '\\u' + c.charCodeAt(0).toString(16).padStart(4, '0')) + ' SEEN';
}</script>"#;

/// What Chromium shows of a page, after checking what must hold of every page.
///
/// The page's own policy forbids scripts and fetches. It is lifted here, so that it hides no fault.
#[track_caller]
pub fn open(project: &Project, page: &str, width: u32) -> Value {
    let html = project.read(page);
    let (policy, rest): (Vec<_>, Vec<_>) = html.lines().partition(|line| line.contains("default-src 'none'"));
    assert_eq!(policy.len(), 1);
    project.write("probed.html", rest.join("\n") + PROBE);

    let mut chromium = project.command("chromium");
    chromium
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update", "--dump-dom"])
        .arg(format!("--window-size={width},900"))
        .arg(format!("--user-data-dir={}", project.path("chromium").display()))
        .arg(format!("file://{}", project.path("probed.html").display()));
    // Chromium's sandbox refuses to start as root.
    if project.ok("id -u").trim() == "0" {
        chromium.arg("--no-sandbox");
    }
    let dom = Run::of(&mut chromium).succeeds().stdout;
    let seen: Value = serde_json::from_str(dom.split("SEEN").nth(1).expect("the probe ran")).unwrap();
    for fault in ["scripts", "fetched", "clipped", "dead_links"] {
        assert_eq!(seen[fault], 0, "{fault} in {page}");
    }
    assert_eq!(seen["too_wide"], false, "{page} is wider than {width} pixels");
    seen
}
