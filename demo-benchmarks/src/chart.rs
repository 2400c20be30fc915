//! Draws speed-ups as SVG, on a logarithmic scale, so that a gain and a loss of one factor look alike.
//! All text comes from this crate's own tables, and needs no escaping.

use crate::results::Figure;

/// Okabe and Ito's colours, which stay distinct for the colour-blind.
const COLOURS: [&str; 7] = ["#0072b2", "#e69f00", "#009e73", "#999999", "#cc79a7", "#56b4e9", "#d55e00"];
const WIDTH: f64 = 900.0;
const LEGEND_HEIGHT: f64 = 40.0;
const TICKS: [f64; 14] = [0.25, 0.5, 0.7, 0.85, 1.0, 1.2, 1.5, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0, 100.0];

/// For each series, a figure or none at each position.
pub type Curves<'a> = Vec<Vec<Option<&'a Figure>>>;

/// Maps speed-ups to pixels.
struct Scale {
    low: f64,
    high: f64,
    from: f64,
    to: f64,
}

impl Scale {
    fn around<'a>(figures: impl Iterator<Item = &'a Figure>, from: f64, to: f64) -> Self {
        let (low, high) =
            figures.fold((0.85f64, 1.2f64), |(low, high), f| (low.min(f.low), high.max(f.high)));
        Self { low: low / 1.03, high: high * 1.03, from, to }
    }

    fn at(&self, speedup: f64) -> f64 {
        self.from + (self.to - self.from) * (speedup / self.low).ln() / (self.high / self.low).ln()
    }

    /// Ticks at least `gap` pixels apart, 1 among them, each with its position and its line's colour.
    fn ticks(&self, gap: f64) -> Vec<(f64, f64, &'static str)> {
        let mut ticks = vec![(1.0, self.at(1.0), "#000")];
        for tick in TICKS.into_iter().filter(|tick| (self.low..self.high).contains(tick)) {
            if ticks.iter().all(|(_, at, _)| (at - self.at(tick)).abs() >= gap) {
                ticks.push((tick, self.at(tick), "#ddd"));
            }
        }
        ticks
    }
}

struct Canvas(String);

impl Canvas {
    fn new(height: f64, title: &str, series: &[String]) -> Self {
        let mut canvas = Self(format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' viewBox='0 0 {WIDTH} {height}' \
             font-family='sans-serif' font-size='11'>\n<title>{title}</title>\n\
             <rect width='100%' height='100%' fill='#fff'/>\n"
        ));
        canvas.text((10.0, 20.0), "start", title);
        let step = 600.0 / series.len() as f64;
        for (index, (name, colour)) in series.iter().zip(COLOURS).enumerate() {
            let x = 300.0 + step * index as f64;
            canvas.line((x, 16.0), (x + 14.0, 16.0), colour, 9.0);
            canvas.text((x + 19.0, 20.0), "start", name);
        }
        canvas
    }

    fn line(&mut self, (x1, y1): (f64, f64), (x2, y2): (f64, f64), colour: &str, width: f64) {
        self.0 += &format!(
            "<path d='M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}' stroke='{colour}' stroke-width='{width}'/>\n"
        );
    }

    fn text(&mut self, (x, y): (f64, f64), anchor: &str, text: &str) {
        self.0 += &format!("<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{text}</text>\n");
    }

    fn finish(self) -> String {
        self.0 + "</svg>\n"
    }
}

/// A group of bars for each label, a bar for each series, with its interval as a whisker.
pub fn bars(series: &[String], groups: &[(String, Vec<Option<&Figure>>)]) -> String {
    const BAR: f64 = 11.0;
    const LABELS: f64 = 230.0;
    let figures = || groups.iter().flat_map(|(_, figures)| figures).flatten().copied();
    let bottom = LEGEND_HEIGHT + BAR * (figures().count() + groups.len()) as f64;
    let scale = Scale::around(figures(), LABELS + 10.0, WIDTH - 50.0);
    let mut canvas = Canvas::new(bottom + 25.0, "Speed-up over the same compiler's plain build", series);
    for (tick, x, colour) in scale.ticks(35.0) {
        canvas.line((x, LEGEND_HEIGHT - 5.0), (x, bottom), colour, 1.0);
        canvas.text((x, bottom + 14.0), "middle", &format!("{tick}x"));
    }
    let mut y = LEGEND_HEIGHT + BAR / 2.0;
    for (label, figures) in groups {
        canvas.text((LABELS, y + 4.0), "end", label);
        for (figure, colour) in figures.iter().zip(COLOURS) {
            let Some(figure) = figure else { continue };
            canvas.line((scale.at(1.0), y), (scale.at(figure.speedup), y), colour, BAR - 1.0);
            canvas.line((scale.at(figure.low), y), (scale.at(figure.high), y), "#000", 1.0);
            canvas.text(
                (scale.at(figure.high.max(1.0)) + 4.0, y + 4.0),
                "start",
                &format!("{:.2}", figure.speedup),
            );
            y += BAR;
        }
        y += BAR;
    }
    canvas.finish()
}

/// A panel for each name, with a curve for each series over the labelled positions.
pub fn curves(series: &[String], positions: &[String], panels: &[(&str, Curves)]) -> String {
    const COLUMNS: usize = 3;
    const HEIGHT: f64 = 170.0;
    let width = WIDTH / COLUMNS as f64;
    let height = LEGEND_HEIGHT + HEIGHT * panels.len().div_ceil(COLUMNS) as f64;
    let mut canvas = Canvas::new(height, "Speed-up over clang -O3, by size of the data", series);
    for (index, (name, curves)) in panels.iter().enumerate() {
        let (left, top) =
            (width * (index % COLUMNS) as f64, LEGEND_HEIGHT + HEIGHT * (index / COLUMNS) as f64);
        let x =
            |position: usize| left + 45.0 + (width - 65.0) * position as f64 / (positions.len() - 1) as f64;
        let scale =
            Scale::around(curves.iter().flatten().flatten().copied(), top + HEIGHT - 35.0, top + 18.0);
        canvas.text((left + width / 2.0, top + 10.0), "middle", name);
        for (tick, y, colour) in scale.ticks(14.0) {
            canvas.line((x(0), y), (x(positions.len() - 1), y), colour, 1.0);
            canvas.text((x(0) - 6.0, y + 4.0), "end", &format!("{tick}x"));
        }
        for (position, label) in positions.iter().enumerate() {
            canvas.text(
                (x(position), top + HEIGHT - 20.0),
                "middle",
                &label.replace(' ', "").replace("iB", ""),
            );
        }
        for (curve, colour) in curves.iter().zip(COLOURS) {
            let mut last = None;
            for (position, figure) in curve.iter().enumerate() {
                let Some(figure) = figure else { continue };
                let (x, y) = (x(position), scale.at(figure.speedup));
                canvas.line((x, scale.at(figure.low)), (x, scale.at(figure.high)), colour, 1.0);
                if let Some(from) = last.replace((x, y)) {
                    canvas.line(from, (x, y), colour, 2.0);
                }
            }
        }
    }
    canvas.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scale_is_logarithmic_and_holds_every_interval() {
        let figure = Figure { low: 0.5, high: 2.0, ..Figure::default() };
        let scale = Scale::around([&figure].into_iter(), 0.0, 100.0);
        assert!((scale.at(1.0) - 50.0).abs() < 1e-9);
        assert!(scale.at(0.5) > 0.0 && scale.at(2.0) < 100.0);
        assert_eq!(Vec::from_iter(scale.ticks(40.0).iter().map(|tick| tick.0)), [1.0, 0.5, 2.0]);
    }
}
