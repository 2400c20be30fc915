//! The one way in which two arms are compared: a discounted mean and variance of paired differences.
//!
//! It uses integers, because floating point would raise flags that the program can read.

/// The fixed-point unit of an advantage.
pub const ONE: i64 = 1 << 12;
/// A pair's weight falls by one part in this many with each later pair.
const MEMORY: i64 = 32;
/// The prior weighs as much as an eighth of a pair, so one clear pair overrules it.
const PRIOR_WEIGHT: i64 = ONE / 8;
/// The deviation assumed of a pair before any has been seen: about that of a hundred cache misses.
const PRIOR_DEVIATION: i64 = ONE / 16;
/// A pair that lies this many deviations from the mean is an outlier.
const OUTLIER: i64 = 3;
/// The advantage that a rival needs, which is 1.5% of the time.
const MARGIN: i64 = ONE / 128;

/// How much faster a rival ran than its base, as their difference over their sum.
///
/// Between equal arms its mean is zero under any noise, and no interrupt can take it beyond ±[`ONE`].
pub fn advantage(base_cycles: u64, rival_cycles: u64) -> i64 {
    let (base, rival) = (base_cycles.min(1 << 48) as i64, rival_cycles.min(1 << 48) as i64);
    (base - rival) * ONE / (base + rival).max(1)
}

/// What the recent pairs say of a rival's [`advantage`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    prior: i64,
    /// The discounted number of pairs, times [`ONE`].
    weight: i64,
    /// The discounted sums of the advantages and of their squares.
    sum: i64,
    squares: i64,
    /// How far the latest pair lay beyond where it was clipped.
    outlier: i64,
}

impl Estimate {
    /// No pairs yet, and this belief.
    pub fn new(prior: i64) -> Self {
        Self { prior, ..Self::default() }
    }

    /// Drops all pairs.
    pub fn restart(&mut self) {
        *self = Self::new(self.prior);
    }

    /// Takes a pair, and says whether it was an outlier.
    ///
    /// One outlier may be an interrupt, and is clipped. Two on the same side mean that the loop has changed by at least
    /// the lesser, and then the past counts as one pair. That leaves the change in the variance, in case it changes back.
    pub fn observe(&mut self, advantage: i64) -> bool {
        let reach = OUTLIER * self.variance().isqrt().max(PRIOR_DEVIATION / 2);
        let clipped = match self.weight {
            0 => advantage,
            weight => advantage.clamp(self.sum * ONE / weight - reach, self.sum * ONE / weight + reach),
        };
        let excess = advantage - clipped;
        let confirmed = excess.clamp(self.outlier.min(0), self.outlier.max(0));
        if confirmed != 0 {
            let shrink = |sum: i64| sum * ONE / self.weight;
            (self.sum, self.squares, self.weight) = (shrink(self.sum), shrink(self.squares), ONE);
        }
        self.discount(MEMORY);
        let value = clipped + confirmed;
        (self.weight, self.sum) = (self.weight + ONE, self.sum + value);
        (self.squares, self.outlier) = (self.squares + value * value, excess);
        excess != 0
    }

    /// Lowers the weight of all pairs so far by one part in so many.
    pub fn discount(&mut self, parts: i64) {
        [&mut self.weight, &mut self.sum, &mut self.squares].into_iter().for_each(|sum| *sum -= *sum / parts);
    }

    /// Lets one pair replace all others. The change stays in the variance, in case the others were right.
    pub fn overrule(&mut self, advantage: i64) {
        let squares = advantage.pow(2) + (advantage - self.mean()).pow(2);
        *self = Self { weight: ONE, sum: advantage, squares, ..Self::new(self.prior) };
    }

    /// The likeliest advantage.
    pub fn mean(&self) -> i64 {
        (self.sum * ONE + self.prior * PRIOR_WEIGHT) / (self.weight + PRIOR_WEIGHT)
    }

    /// Whether the rival is likely to be better than the base.
    pub fn wins(&self) -> bool {
        self.wins_despite(0)
    }

    /// The same, if a pair has at least this variance.
    pub fn wins_despite(&self, variance: i64) -> bool {
        self.mean() - self.error_at(variance.max(self.variance())) > MARGIN
    }

    /// Makes it the estimate against a base that has this advantage over the present base.
    pub fn lower(&mut self, by: i64) {
        self.squares += by * by * self.weight / ONE - 2 * by * self.sum;
        self.sum -= by * self.weight / ONE;
    }

    /// The estimate of the base's advantage over the rival.
    pub fn reversed(self) -> Self {
        Self { prior: -self.prior, sum: -self.sum, outlier: -self.outlier, ..self }
    }

    /// What may be booked. A loss counts with its standard error, and a gain only as far as it is clear.
    pub fn proven(&self) -> i64 {
        (self.mean() - self.standard_error()).min((self.mean() - OUTLIER * self.standard_error()).max(0))
    }

    /// Whether more pairs are unlikely to change the mean's sign.
    pub fn is_clear(&self) -> bool {
        self.mean().abs() > OUTLIER * self.standard_error()
    }

    fn standard_error(&self) -> i64 {
        self.error_at(self.variance())
    }

    fn error_at(&self, variance: i64) -> i64 {
        (variance * ONE / self.weight.max(PRIOR_WEIGHT)).isqrt()
    }

    /// That of one pair.
    pub fn variance(&self) -> i64 {
        let weight = self.weight.max(ONE);
        let scatter = (self.squares - self.sum * self.sum * ONE / weight).max(0);
        (scatter + PRIOR_DEVIATION * PRIOR_DEVIATION) * ONE / weight
    }
}
