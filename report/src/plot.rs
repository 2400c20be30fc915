//! Lays out a plot of address against time: the samples, the nests over them, and the phases.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use askama::Template;
use forerun_model::{Kind, Phase, Stream, Trips};

use crate::axis::Axis;
use crate::words::{grouped, size};

/// The edges of the area for dots, in pixels.
const LEFT: i32 = 62;
const TOP: i32 = 26;
const BOTTOM: i32 = 166;
const RIGHT_MARGIN: i32 = 8;
const WIDE: i32 = 440;
const NARROW: i32 = 290;
/// The prediction goes on past the end by the stream's length, divided by this.
const LOOK_PAST: u64 = 5;
/// A close-up shows this many of the nest's rows, or else this many accesses.
const CLOSE_ROWS: u64 = 4;
const CLOSE_ACCESSES: u64 = 96;
/// A narrower phase gets no band. Among many phases the bar is higher, or the bands would hide the dots.
const NARROWEST_BAND: i32 = 3;
const NARROWEST_OF_MANY: i32 = 24;
const MANY_PHASES: usize = 16;
/// The width of a letter in a label.
const LETTER: i32 = 6;

/// One plot, ready to draw.
#[derive(Template)]
#[template(path = "plot.html")]
pub struct Plot {
    width: i32,
    first: String,
    last: String,
    axis: Axis,
    bands: Vec<Band>,
    /// SVG paths of dots.
    samples: String,
    modelled: String,
    predicted: String,
}

/// A phase, or the time after the samples.
struct Band {
    left: i32,
    width: i32,
    class: &'static str,
    label: String,
    title: String,
}

/// A whole stream, and a close-up if that shows more.
#[derive(Template)]
#[template(path = "plots.html")]
pub struct Plots {
    whole: Plot,
    close: Option<Plot>,
    caption: String,
}

impl Plots {
    /// Draws at most `dots` addresses in each plot.
    pub fn new(stream: &Stream, dots: u64, caption: String) -> Option<Self> {
        let (last, len) = (stream.phases().last()?, stream.len());
        // A few addresses that happen to line up predict nothing.
        let predicts = has_nest(last) && last.accesses() > len / 20;
        let end = if predicts { len + len / LOOK_PAST } else { len };
        let rows = stream.shape().filter(|shape| shape.levels.len() > 1);
        let close_length = match rows.and_then(|shape| Some(shape.levels.last()?.trips)) {
            Some(Trips::Constant(trips) | Trips::Tiled(trips)) => trips.saturating_mul(CLOSE_ROWS),
            _ => CLOSE_ACCESSES,
        };
        let close_length = close_length.max(CLOSE_ACCESSES / 2);
        let longest = stream.phases().iter().rev().max_by_key(|phase| phase.accesses())?;
        let close = (close_length <= len / 3).then(|| {
            let start = longest.range().start.min(len - close_length);
            Plot::new(stream, start..start + close_length, NARROW, dots)
        });
        let width = if close.is_some() { WIDE } else { WIDE + NARROW };
        Some(Self { whole: Plot::new(stream, 0..end, width, dots), close, caption })
    }
}

fn has_nest(phase: &Phase) -> bool {
    !matches!(phase.kind(), Kind::Literal | Kind::Forgotten)
}

/// Up to `most` indices, one from each equal slice of the window. Their place in the slice is
/// scrambled, because even spacing would beat against a periodic stream and draw a false pattern.
fn spread(window: &Range<u64>, most: u64) -> impl Iterator<Item = u64> {
    let (start, len) = (window.start, window.end - window.start);
    let count = len.min(most);
    let edge = move |slice: u64| (u128::from(slice) * u128::from(len) / u128::from(count)) as u64;
    (0..count).map(move |slice| {
        let noise = (slice * slice).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 1;
        let within = (u128::from(noise) * u128::from(edge(slice + 1) - edge(slice))) >> 63;
        start + edge(slice) + within as u64
    })
}

impl Plot {
    fn new(stream: &Stream, window: Range<u64>, width: i32, dots: u64) -> Self {
        let pixels = f64::from(width - LEFT - RIGHT_MARGIN);
        let column = |index: u64| {
            let share = (index.clamp(window.start, window.end) - window.start) as f64
                / (window.end - window.start) as f64;
            LEFT + (share * pixels).round() as i32
        };
        let phase =
            |index| stream.phases().get(stream.phases().partition_point(|it| it.range().end <= index));
        let known = |&index: &u64| phase(index).is_none_or(|phase| phase.kind() != Kind::Forgotten);
        let points: Vec<_> = spread(&window, dots).filter(known).map(|at| (at, stream.at(at))).collect();
        let exceptions: Vec<_> = stream.exceptions().map(|(index, _)| index).collect();
        let axis = Axis::new(points.iter().map(|&(_, address)| address).collect(), TOP, BOTTOM);
        let path = |wanted: &dyn Fn(u64) -> bool| {
            let chosen = points.iter().filter(|&&(index, _)| wanted(index));
            dotted(chosen.filter_map(|&(index, address)| Some((column(index), axis.row(address)?))).collect())
        };
        Self {
            width,
            first: grouped(window.start),
            last: grouped(window.end - 1),
            bands: bands(stream, column),
            samples: path(&|index| index < stream.len()),
            modelled: path(&|index| {
                phase(index).is_some_and(has_nest) && exceptions.binary_search(&index).is_err()
            }),
            predicted: path(&|index| index >= stream.len()),
            axis,
        }
    }
}

fn bands(stream: &Stream, column: impl Fn(u64) -> i32) -> Vec<Band> {
    let band = |range: Range<u64>, class, labels: [String; 2]| {
        let (left, width) = (column(range.start), column(range.end) - column(range.start));
        let title = labels[0].clone();
        let label = labels.into_iter().find(|label| label.len() as i32 * LETTER < width).unwrap_or_default();
        Band { left, width, class, label, title }
    };
    let narrowest = if stream.phases().len() > MANY_PHASES { NARROWEST_OF_MANY } else { NARROWEST_BAND };
    let is_wide = |range: Range<u64>| column(range.end) - column(range.start) >= narrowest;
    let wide = (1_u64..).zip(stream.phases()).filter(|(_, phase)| is_wide(phase.range()));
    let phases = wide.zip(["even", "odd"].into_iter().cycle()).map(|((number, phase), shade)| {
        let (class, kind) = match phase.kind() {
            Kind::Learned => (shade, "repeated walk"),
            Kind::Literal => ("bare", "no pattern"),
            Kind::Forgotten => ("bare", "not kept"),
            _ => (shade, "nest"),
        };
        band(phase.range(), class, [format!("phase {number}: {kind}"), number.to_string()])
    });
    let future = Some(stream.len()..u64::MAX).filter(|range| is_wide(range.clone()));
    phases.chain(future.map(|range| band(range, "future", ["predicted".into(), "next".into()]))).collect()
}

/// One path of zero-length strokes, whose round caps are dots. It is far lighter than an element for each.
fn dotted(pixels: BTreeSet<(i32, i32)>) -> String {
    let (mut path, mut last) = (String::new(), (0, 0));
    for (x, y) in pixels {
        write!(path, "m{} {}h0", x - last.0, y - last.1).expect("a string takes any text");
        last = (x, y);
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dots(path: &str) -> Vec<(i32, i32)> {
        let moves = path.split_terminator("h0").map(|step| step[1..].split_once(' ').unwrap());
        let walk = |at: &mut (i32, i32), (x, y): (&str, &str)| {
            *at = (at.0 + x.parse::<i32>().unwrap(), at.1 + y.parse::<i32>().unwrap());
            Some(*at)
        };
        moves.scan((0, 0), walk).collect()
    }

    fn whole(addresses: impl Iterator<Item = u64>) -> Plot {
        Plots::new(&forerun_model::fit(&addresses.collect::<Vec<_>>()), 500, String::new()).unwrap().whole
    }

    #[test]
    fn the_prediction_carries_the_last_phase_on() {
        let plot = whole((0..100).map(|i| 9000 - 8 * i).chain((0..100).map(|i| 10_000 + 64 * i)));
        let labels: Vec<_> = plot.bands.iter().map(|band| &band.label[..]).collect();
        assert_eq!(labels, ["phase 1: nest", "phase 2: nest", "predicted"]);
        assert_eq!(plot.modelled, plot.samples);
        let (seen, predicted) = (dots(&plot.samples), dots(&plot.predicted));
        assert_eq!((seen.len(), seen[99].1, predicted.len(), predicted[39].1), (200, BOTTOM, 40, TOP));
        assert!(seen[199].0 < predicted[0].0 && seen[199].1 >= predicted[0].1);
    }

    #[test]
    fn the_nest_is_not_drawn_over_an_outlier_or_over_noise() {
        let plot = whole((0..100).map(|i| if i == 50 { 1 } else { 9000 + 64 * i }));
        assert_eq!((dots(&plot.samples).len(), dots(&plot.modelled).len()), (100, 99));
        let plot = whole((1..100_u64).map(|i| i.pow(9).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40));
        assert_eq!((&plot.modelled[..], &plot.predicted[..]), ("", ""));
    }

    #[test]
    fn thinning_a_periodic_stream_keeps_every_part_of_its_period() {
        let places: BTreeSet<_> = spread(&(0..500 * 16), 500).map(|index| index % 16).collect();
        assert_eq!(places.len(), 16);
        assert!(spread(&(5..1 << 62), 500).is_sorted());
    }
}
