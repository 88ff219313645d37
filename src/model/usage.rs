//! What agent calls used, and how each figure is known.

use serde::{Deserialize, Serialize};

use super::is_default;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Reported,
    /// Also a sum of which only a part is known.
    Estimated,
    #[default]
    Unknown,
}

impl Mark {
    fn of<T>(reported: Option<T>, estimated: Option<T>) -> Self {
        match (reported, estimated) {
            (Some(_), _) => Self::Reported,
            (_, Some(_)) => Self::Estimated,
            _ => Self::Unknown,
        }
    }
}

/// One value for each kind of figure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures<T, F> {
    /// Tokens that were not cached.
    pub input: T,
    pub cache_read: T,
    pub cache_write: T,
    pub output: T,
    /// US dollars.
    pub cost: F,
    /// Percent of the pool's longest quota window.
    pub quota: F,
}

impl<T: Copy, F: Copy> Figures<T, F> {
    /// Joins each figure with its fellow: counts of tokens by `whole`, and the others by `real`.
    fn zip<U, G>(&self, other: &Self, whole: impl Fn(T, T) -> U, real: impl Fn(F, F) -> G) -> Figures<U, G> {
        Figures {
            input: whole(self.input, other.input),
            cache_read: whole(self.cache_read, other.cache_read),
            cache_write: whole(self.cache_write, other.cache_write),
            output: whole(self.output, other.output),
            cost: real(self.cost, other.cost),
            quota: real(self.quota, other.quota),
        }
    }
}

pub type Amounts = Figures<Option<u64>, Option<f64>>;

impl Amounts {
    pub fn plus(&self, other: &Self) -> Self {
        let whole = |a: Option<u64>, b| a.into_iter().chain(b).reduce(u64::saturating_add);
        let real = |a: Option<f64>, b| a.into_iter().chain(b).reduce(|a, b| a + b);
        self.zip(other, whole, real)
    }

    /// What a continued conversation added, given its earlier totals for the figures that `cumulative` names.
    pub fn since(&self, earlier: &Self, cumulative: &[String]) -> Self {
        let counts = |name: &str| cumulative.iter().any(|figure| figure == name);
        // A total that has shrunk was started afresh.
        let whole = |name, now: Option<u64>, then: Option<u64>| {
            now.map(|now| now - then.filter(|then| counts(name) && *then <= now).unwrap_or(0))
        };
        Self {
            input: whole("input", self.input, earlier.input),
            cache_read: whole("cache_read", self.cache_read, earlier.cache_read),
            cache_write: whole("cache_write", self.cache_write, earlier.cache_write),
            output: whole("output", self.output, earlier.output),
            cost: self.cost.map(|now| now - earlier.cost.filter(|then| counts("cost") && *then <= now).unwrap_or(0.0)),
            quota: self.quota,
        }
    }

    pub fn tokens(&self) -> u64 {
        [self.input, self.cache_read, self.cache_write, self.output].into_iter().flatten().fold(0, u64::saturating_add)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    #[serde(flatten)]
    pub amounts: Amounts,
    #[serde(default)]
    pub marks: Figures<Mark, Mark>,
}

impl Usage {
    /// An estimate is used only for a figure that was not reported.
    pub fn new(reported: Amounts, estimated: Amounts) -> Self {
        // A negative figure, from a CLI or from a price, would widen a limit.
        let sound = |figure: Option<f64>| figure.filter(|figure| *figure >= 0.0);
        let [reported, estimated] =
            [reported, estimated].map(|given| Amounts { cost: sound(given.cost), quota: sound(given.quota), ..given });
        let amounts = reported.zip(&estimated, Option::or, Option::or);
        Self { amounts, marks: reported.zip(&estimated, Mark::of, Mark::of) }
    }

    pub fn tokens(&self) -> u64 {
        self.amounts.tokens()
    }

    pub fn add(&mut self, other: &Self) {
        if is_default(self) {
            *self = *other;
        } else if !is_default(other) {
            let of_sum = |ours: Mark, theirs: Mark| if ours == theirs { ours } else { Mark::Estimated };
            self.marks = self.marks.zip(&other.marks, of_sum, of_sum);
            self.amounts = self.amounts.plus(&other.amounts);
        }
    }
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub output: f64,
}

impl Price {
    pub fn of(&self, used: &Amounts) -> f64 {
        let rates =
            [self.input, self.cache_read.unwrap_or(self.input), self.cache_write.unwrap_or(self.input), self.output];
        let tokens = [used.input, used.cache_read, used.cache_write, used.output];
        rates.iter().zip(tokens).map(|(rate, tokens)| rate * tokens.unwrap_or(0) as f64 / 1e6).sum()
    }
}
