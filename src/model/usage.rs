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

/// One value for each kind of figure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    default,
    bound = "T: Default + PartialEq + Serialize + for<'a> Deserialize<'a>, F: Default + PartialEq + Serialize + for<'a> Deserialize<'a>"
)]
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

pub type Amounts = Figures<Option<u64>, Option<f64>>;

impl Amounts {
    fn combine(&self, other: &Self, tokens: impl Fn(u64, u64) -> u64, other_amounts: impl Fn(f64, f64) -> f64) -> Self {
        let whole = |a: Option<u64>, b: Option<u64>| a.or(b).map(|_| tokens(a.unwrap_or(0), b.unwrap_or(0)));
        let real = |a: Option<f64>, b: Option<f64>| a.or(b).map(|_| other_amounts(a.unwrap_or(0.0), b.unwrap_or(0.0)));
        Self {
            input: whole(self.input, other.input),
            cache_read: whole(self.cache_read, other.cache_read),
            cache_write: whole(self.cache_write, other.cache_write),
            output: whole(self.output, other.output),
            cost: real(self.cost, other.cost),
            quota: real(self.quota, other.quota),
        }
    }

    pub fn plus(&self, other: &Self) -> Self {
        self.combine(other, u64::saturating_add, |a, b| a + b)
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

    fn known(&self) -> [bool; 6] {
        let tokens = [self.input, self.cache_read, self.cache_write, self.output].map(|figure| figure.is_some());
        [tokens[0], tokens[1], tokens[2], tokens[3], self.cost.is_some(), self.quota.is_some()]
    }
}

pub type Marks = Figures<Mark, Mark>;

impl Marks {
    fn all(self) -> [Mark; 6] {
        [self.input, self.cache_read, self.cache_write, self.output, self.cost, self.quota]
    }

    fn from_fn(mark: impl FnMut(usize) -> Mark) -> Self {
        let [input, cache_read, cache_write, output, cost, quota] = std::array::from_fn(mark);
        Self { input, cache_read, cache_write, output, cost, quota }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    #[serde(flatten)]
    pub amounts: Amounts,
    #[serde(default)]
    pub marks: Marks,
}

impl Usage {
    /// An estimate is used only for a figure that was not reported.
    pub fn new(reported: Amounts, estimated: Amounts) -> Self {
        // A negative figure, from a CLI or from a price, would widen a limit.
        let sound = |figure: Option<f64>| figure.filter(|figure| *figure >= 0.0);
        let [reported, estimated] =
            [reported, estimated].map(|given| Amounts { cost: sound(given.cost), quota: sound(given.quota), ..given });
        let amounts = Amounts {
            input: reported.input.or(estimated.input),
            cache_read: reported.cache_read.or(estimated.cache_read),
            cache_write: reported.cache_write.or(estimated.cache_write),
            output: reported.output.or(estimated.output),
            cost: reported.cost.or(estimated.cost),
            quota: reported.quota.or(estimated.quota),
        };
        let mark = |figure: usize| match (reported.known()[figure], estimated.known()[figure]) {
            (true, _) => Mark::Reported,
            (_, true) => Mark::Estimated,
            _ => Mark::Unknown,
        };
        Self { amounts, marks: Marks::from_fn(mark) }
    }

    pub fn tokens(&self) -> u64 {
        self.amounts.tokens()
    }

    pub fn add(&mut self, other: &Self) {
        if is_default(self) {
            *self = *other;
        } else if !is_default(other) {
            let (ours, theirs) = (self.marks.all(), other.marks.all());
            self.marks =
                Marks::from_fn(|figure| if ours[figure] == theirs[figure] { ours[figure] } else { Mark::Estimated });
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
