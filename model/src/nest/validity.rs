//! What makes a nest valid, for the fitter's guesses and for model files alike.
//!
//! No trip count is negative and no interval is empty, so every step of a generator gives an
//! address. The rules on form make each count concave in each index: it is then enough to look at
//! the first and last iteration of each loop, and the sound outer iterations are one range.

use super::{Indices, Loop, MAX_DEPTH, MAX_LENGTH, Term};

/// The most terms that measuring a nest may visit. A nine-level simplex stays below it.
const MAX_WORK: u64 = 1 << 22;

impl Term {
    /// Checks a whole nest.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        match self {
            Self::Block(block) => block.check(0),
            Self::Loop(root) => {
                root.check_form()?;
                let trips = root.count.constant;
                let is_sound =
                    (1..=MAX_LENGTH as i64).contains(&trips) && root.is_sound(0) && root.is_sound(trips - 1);
                if is_sound {
                    Ok(())
                } else {
                    Err("a loop has an empty iteration, or a trip count out of range")
                }
            }
        }
    }
}

impl Loop {
    /// Checks all of an outermost loop but the values of its trip counts.
    pub(crate) fn check_form(&self) -> Result<(), &'static str> {
        if self.depth() > MAX_DEPTH {
            return Err("a nest is more than 16 loops deep");
        }
        self.check_form_inside(&mut Vec::new())?;
        if self.work(0) > MAX_WORK {
            Err("a nest has too many trip counts that depend on each other")
        } else {
            Ok(())
        }
    }

    fn check_form_inside<'a>(&'a self, outer: &mut Vec<&'a Loop>) -> Result<(), &'static str> {
        let (level, count) = (outer.len(), &self.count);
        if count.slopes.len() > level || count.slopes.last() == Some(&0) {
            return Err("a trip count has slopes that no enclosing loop explains");
        }
        if let Some(cap) = count.cap {
            let [others @ .., slope] = &count.slopes[..] else {
                return Err("a capped trip count has no slope");
            };
            let tiles = &outer[others.len()].count;
            let before_last =
                i128::from(count.constant) + i128::from(*slope) * (i128::from(tiles.constant) - 2);
            let is_plain =
                others.iter().all(|&other| other == 0) && tiles.is_fixed() && !self.sizes_vary(level);
            if !is_plain || cap < 1 || *slope > 0 || before_last < cap.into() {
                return Err("a capped trip count must shorten only the last iteration of one fixed loop");
            }
        }
        outer.push(self);
        for term in &self.body {
            match term {
                Term::Block(block) => block.check(level + 1)?,
                Term::Loop(inner) => inner.check_form_inside(outer)?,
            }
        }
        outer.pop();
        Ok(())
    }

    fn work(&self, level: usize) -> u64 {
        let of_term = |term: &Term| term.as_loop().map_or(1, |inner| inner.work(level + 1));
        let samples = if self.sizes_vary(level) { self.size_degree() as u64 + 2 } else { 1 };
        self.body.iter().map(of_term).fold(0, u64::saturating_add).saturating_mul(samples)
    }

    /// Whether an iteration of this outermost loop can run.
    pub(crate) fn is_sound(&self, iteration: i64) -> bool {
        self.is_sound_at(0, iteration, &mut Indices::default())
    }

    fn is_sound_at(&self, level: usize, index: i64, indices: &mut Indices) -> bool {
        indices[level] = index;
        let mut is_empty = true;
        for term in &self.body {
            let Term::Loop(inner) = term else {
                is_empty = false;
                continue;
            };
            if inner.count.uncapped(indices).is_none_or(|count| !(0..=MAX_LENGTH as i64).contains(&count)) {
                return false;
            }
            let count = inner.count.at(indices);
            is_empty &= count == 0;
            let ends_well =
                !inner.sizes_vary(level + 1) || count > 0 && inner.is_sound_at(level + 1, count - 1, indices);
            if !ends_well || !inner.is_sound_at(level + 1, 0, indices) {
                return false;
            }
        }
        !is_empty
    }

    /// One past the last iteration to which this outermost loop could go on.
    pub(crate) fn horizon(&self) -> i64 {
        let trips = self.count.constant;
        if self.is_tiled(0) { trips } else { self.last_sound(trips - 1, MAX_LENGTH as i64 - 1) + 1 }
    }

    /// The sound iteration nearest to `goal`, given one that is sound.
    pub(crate) fn last_sound(&self, mut sound: i64, mut goal: i64) -> i64 {
        if !self.sizes_vary(0) || self.is_sound(goal) {
            return goal;
        }
        while sound.abs_diff(goal) > 1 {
            let middle = sound + (goal - sound) / 2;
            if self.is_sound(middle) { sound = middle } else { goal = middle }
        }
        sound
    }
}
