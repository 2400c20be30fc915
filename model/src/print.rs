//! Prints nests in the notation of Clauss, Kenmei and Beyler.

use std::fmt::{self, Write};

use crate::nest::{Block, Count, Loop, Monomial, Term};
use crate::words::is_small;
use crate::{Kind, Phase, Stream};

/// A screenful. The model file has the rest.
const MOST_PHASES: usize = 40;
const MOST_VALUES: usize = 12;

impl fmt::Display for Stream {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let phases = self.phases();
        let mut shown: Vec<usize> = (0..phases.len()).collect();
        shown.sort_by_key(|&number| std::cmp::Reverse(phases[number].len));
        shown.truncate(MOST_PHASES);
        shown.sort_unstable();
        for &number in &shown {
            let phase = &phases[number];
            write!(
                out,
                "// phase {}, accesses {} to {}: {}",
                number + 1,
                phase.start,
                phase.end() - 1,
                caption(phase)
            )?;
            match phase.len - self.explained(phase) {
                0 => writeln!(out)?,
                1 => writeln!(out, "; 1 exception")?,
                exceptions => writeln!(out, "; {exceptions} exceptions")?,
            }
            if phase.kind != Kind::Forgotten {
                Printer::new(phase, None).term(out, &phase.nest, 0)?;
            }
        }
        match phases.len() - shown.len() {
            0 => Ok(()),
            hidden => writeln!(out, "// smaller phases not shown: {hidden}"),
        }
    }
}

impl Stream {
    /// The nest that stands for the stream: the longest, if it holds a quarter of the addresses, and
    /// else the longest of the commonest form. A comment follows if it is one of many.
    ///
    /// Its base address is written as `offset`, so that the text is the same wherever the data lay.
    /// A nest over several arrays has `offset2` and so on.
    pub fn dominant_nest(&self) -> Option<String> {
        let phase = self.dominant()?;
        let mut text = String::new();
        Printer::new(phase, Some(Vec::new())).term(&mut text, &phase.nest, 0).ok()?;
        if self.shape()?.is_one_of_many() {
            text += "// and more like it, of other starts and lengths\n";
        }
        Some(text)
    }
}

/// Which of the paper's four cases a phase is.
fn caption(phase: &Phase) -> String {
    let mut caption = match (phase.kind, &phase.nest) {
        (Kind::Forgotten, _) => return "not kept".into(),
        (_, Term::Block(_)) => return "no pattern".into(),
        (Kind::Learned, _) => "hybrid".into(),
        (_, Term::Loop(root)) => format!(
            "{} intervals of {} size",
            if root.body.len() == 1 { "adjacent" } else { "interleaved" },
            if root.sizes_vary(0) { "varying" } else { "constant" },
        ),
    };
    for (count, side) in [(phase.skip, "first"), (phase.unused(), "last")] {
        if count > 0 {
            caption += &format!("; without the nest's {side} {count}");
        }
    }
    caption
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Address,
    /// A table entry, before the loop that repeats it is met.
    Entry,
    /// A table entry in the first or a later iteration of the repeating loop at this level.
    Learning(usize),
    Predicting(usize),
}

struct Printer {
    role: Role,
    /// The base addresses named so far, if they are to be hidden.
    offsets: Option<Vec<u64>>,
    /// Where the walk being shown starts in the table.
    first_entry: Option<u64>,
}

impl Printer {
    fn new(phase: &Phase, offsets: Option<Vec<u64>>) -> Self {
        Self {
            role: if phase.kind == Kind::Learned { Role::Entry } else { Role::Address },
            offsets,
            first_entry: None,
        }
    }

    fn term(&mut self, out: &mut impl Write, term: &Term, level: usize) -> fmt::Result {
        let (indent, index) = ("  ".repeat(level), level + 1);
        match term {
            Term::Block(block) => writeln!(out, "{indent}{}", self.block(block)),
            Term::Loop(inner) if self.role == Role::Entry && inner.repeats(level) => {
                writeln!(out, "{indent}for t{index} = 0 to 0  // learning phase")?;
                (self.role, self.first_entry) = (Role::Learning(level), None);
                self.body(out, inner, level)?;
                writeln!(
                    out,
                    "{indent}for t{index} = 1 to {}  // prediction phase",
                    last_index(&inner.count)
                )?;
                self.role = Role::Predicting(level);
                self.body(out, inner, level)?;
                self.role = Role::Entry;
                Ok(())
            }
            Term::Loop(inner) => {
                writeln!(out, "{indent}for t{index} = 0 to {}", last_index(&inner.count))?;
                self.body(out, inner, level)
            }
        }
    }

    fn body(&mut self, out: &mut impl Write, inner: &Loop, level: usize) -> fmt::Result {
        inner.body.iter().try_for_each(|term| self.term(out, term, level + 1))
    }

    fn block(&mut self, block: &Block) -> String {
        let mut sum = Sum::default();
        for (monomial, values) in block.coefficients().skip(1) {
            // Each walk is shown in a table of its own, so what only picks the table is left out.
            if !matches!(self.role, Role::Learning(level) | Role::Predicting(level) if monomial.levels() <= level)
            {
                sum.add(values, &product(monomial));
            }
        }
        let base = block.base();
        let relative =
            |origin: u64| base.iter().map(|address| address.wrapping_sub(origin)).collect::<Vec<_>>();
        match (self.role, &mut self.offsets) {
            (Role::Learning(_) | Role::Predicting(_), _) => {
                sum.add(&relative(*self.first_entry.get_or_insert(base[0])), "")
            }
            (Role::Address, Some(offsets)) => {
                let mut split = |&address: &u64| {
                    let near = offsets.iter().position(|&offset| is_small(address.wrapping_sub(offset)));
                    let number = near.unwrap_or_else(|| {
                        offsets.push(address);
                        offsets.len() - 1
                    });
                    (number, address.wrapping_sub(offsets[number]))
                };
                let (numbers, rests): (Vec<_>, Vec<_>) =
                    base.iter().take(MOST_VALUES + 1).map(&mut split).unzip();
                let name = |&n: &usize| if n == 0 { "offset".into() } else { format!("offset{}", n + 1) };
                sum.add_list(&rests, base.len(), "");
                let is_one = numbers.iter().all(|&number| number == numbers[0]);
                sum.add(
                    &[1],
                    &if is_one { name(&numbers[0]) } else { list(numbers.iter().map(name), base.len()) },
                );
            }
            _ => sum.add(base, ""),
        }
        match self.role {
            Role::Address => sum.to_string(),
            Role::Entry => format!("T[{sum}]  // learned at first use, predicted after"),
            Role::Learning(_) => format!("T[{sum}] = accessed address"),
            Role::Predicting(_) => format!("T[{sum}]"),
        }
    }
}

fn last_index(count: &Count) -> String {
    let mut sum = Sum::default();
    let constant = [count.constant.wrapping_sub(1) as u64];
    let constant_leads = count.slopes.iter().find(|&&slope| slope != 0).is_none_or(|&slope| slope < 0);
    if constant_leads && constant != [0] {
        sum.0 = (constant[0] as i64).to_string();
    }
    for (level, &slope) in count.slopes.iter().enumerate() {
        sum.add(&[slope as u64], &format!("t{}", level + 1));
    }
    if !constant_leads {
        sum.add(&constant, "");
    }
    count.cap.map_or_else(|| sum.to_string(), |cap| format!("min({}, {sum})", cap - 1))
}

fn product(monomial: Monomial) -> String {
    let factor = |(level, power): (usize, usize)| match (level + 1, power) {
        (n, 1) => format!("t{n}"),
        (n, 2) => format!("t{n}*(t{n}-1)/2"),
        (n, _) => format!("t{n}*(t{n}-1)*(t{n}-2)/6"),
    };
    monomial.factors().map(factor).collect::<Vec<_>>().join("*")
}

fn list(values: impl Iterator<Item = String>, len: usize) -> String {
    let shown = values.take(MOST_VALUES).collect::<Vec<_>>().join(", ");
    if len > MOST_VALUES { format!("[{shown}, ... {len} in all]") } else { format!("[{shown}]") }
}

/// A sum being written, without its zero terms.
#[derive(Default)]
struct Sum(String);

impl Sum {
    fn add(&mut self, values: &[u64], factor: &str) {
        self.add_list(values, values.len(), factor);
    }

    /// Adds a periodic number of period `len`, of which `values` is the start, times `factor`.
    fn add_list(&mut self, values: &[u64], len: usize, factor: &str) {
        let is_step = |value: u64| is_small(value) || !factor.is_empty();
        let number =
            |&value: &u64| if is_step(value) { (value as i64).to_string() } else { format!("{value:#x}") };
        let is_single = values.iter().all(|&value| value == values[0]);
        let text = if is_single { number(&values[0]) } else { list(values.iter().map(number), len) };
        let (is_negative, magnitude) = text.strip_prefix('-').map_or((false, &text[..]), |rest| (true, rest));
        if magnitude == "0" {
            return;
        }
        self.0 += match (self.0.is_empty(), is_negative) {
            (true, false) => "",
            (true, true) => "-",
            (false, false) => " + ",
            (false, true) => " - ",
        };
        self.0 += &match (magnitude, factor) {
            (_, "") => magnitude.to_owned(),
            ("1", _) => factor.to_owned(),
            _ => format!("{magnitude}*{factor}"),
        };
    }
}

impl fmt::Display for Sum {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if self.0.is_empty() { "0" } else { &self.0 })
    }
}
