//! Bounds on the values of an expression, and how a function changes them.
//!
//! Bounds are floats, so that they grow to infinity and never overflow.

use super::shape::Growth;

/// The longest number or date as text: a DECIMAL of 65 digits.
const SCALAR_BYTES: f64 = 72.0;
/// A computed string takes a slot of at most 512 characters. A longer one becomes a BLOB.
const TEXT_SLOT: f64 = 2048.0;
/// The most bytes that one byte takes in a JSON string: `\u0001`.
const JSON_ESCAPE: f64 = 6.0;
/// The bytes of one character in any character set.
const CHARACTER: f64 = 4.0;
/// What a collation that pads makes of every sort key: `max_sort_length`.
const PADDED_KEY: f64 = 1024.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Size {
    /// The bytes of the longest value.
    pub longest: f64,
    /// The bytes of all values together, divided by the bound on their relation's rows. With it,
    /// one long message does not count as if every row had one.
    pub mean: f64,
    /// The greatest absolute value, as a number.
    pub magnitude: f64,
    /// The bytes that a value takes where MySQL lays rows out at their declared width.
    pub slot: f64,
    pub kind: ValueKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ValueKind {
    /// A number, a date or a time.
    Scalar,
    /// Gathered text, whose size allows for JSON's escapes and whose collation does not pad.
    Stored,
    /// A document that the query has built, whose size allows for its nodes.
    Json,
    /// A document that the query has edited, whose size allows for MySQL's way of printing it.
    Edited,
    Text,
}

impl Size {
    /// What a value counts for in a JSON document, beside its text. As a result is held four times,
    /// this covers the 146 bytes that `json_arrayagg` was measured to take for a number.
    pub const JSON_NODE: f64 = 48.0;

    pub const NOTHING: Self =
        Self { longest: 0.0, mean: 0.0, magnitude: 0.0, slot: 0.0, kind: ValueKind::Scalar };

    pub fn scalar(magnitude: f64) -> Self {
        Self {
            longest: SCALAR_BYTES,
            mean: SCALAR_BYTES,
            magnitude,
            slot: 32.0,
            kind: ValueKind::Scalar,
        }
    }

    pub fn integer(magnitude: f64) -> Self {
        let digits = magnitude.max(1.0).log10() + 2.0;
        Self { longest: digits, mean: digits, ..Self::scalar(magnitude) }
    }

    pub fn text(longest: f64, mean: f64) -> Self {
        Self { longest, mean, magnitude: f64::INFINITY, slot: TEXT_SLOT, kind: ValueKind::Text }
    }

    /// For a value that may be either of two, in the same row.
    pub fn or(self, other: Self) -> Self {
        let longest = self.longest.max(other.longest);
        Self {
            longest,
            mean: longest.min(self.mean + other.mean),
            magnitude: self.magnitude.max(other.magnitude),
            slot: self.slot.max(other.slot),
            kind: if self.kind == other.kind { self.kind } else { ValueKind::Text },
        }
    }

    /// For a value that is the same one of two in all rows.
    pub fn either(self, other: Self) -> Self {
        Self { mean: self.mean.max(other.mean), ..self.or(other) }
    }

    /// For when any one value may be in every row.
    pub fn at_longest(self) -> Self {
        Self { mean: self.longest, ..self }
    }

    /// For when the mean has grown by a factor, as the rows become fewer or are repeated.
    pub fn concentrated(self, factor: f64) -> Self {
        Self { mean: self.longest.min(self.mean * factor), ..self }
    }

    /// The mean bytes of its sort key. A collation has two bytes of weight for a letter.
    pub fn sort_key(self) -> f64 {
        match self.kind {
            ValueKind::Scalar | ValueKind::Stored => 2.0 * self.mean,
            ValueKind::Json | ValueKind::Edited | ValueKind::Text => 2.0 * self.mean + PADDED_KEY,
        }
    }

    /// The size of a function's result for one row, of at most `rows`.
    pub fn of_call(growth: Growth, arguments: &[Self], rows: f64) -> Self {
        let argument = |at: usize| arguments.get(at).copied().unwrap_or(Self::NOTHING);
        let magnitudes = arguments.iter().map(|it| it.magnitude);
        // Text of so many bytes, and so many more for each byte of each argument.
        let linear = |bytes: f64, factor: &dyn Fn(usize, Self) -> f64| {
            let sum = |part: fn(Self) -> f64| {
                let terms =
                    arguments.iter().enumerate().map(|(at, it)| times(factor(at, *it), part(*it)));
                bytes + terms.sum::<f64>()
            };
            Self::text(sum(|it| it.longest), sum(|it| it.mean))
        };
        let only =
            |wanted: usize, factor: f64| move |at, _| if at == wanted { factor } else { 0.0 };
        match growth {
            Growth::Scalar | Growth::Parsed(0.0) => Self::scalar(f64::INFINITY),
            Growth::Count => Self::scalar(rows),
            Growth::Length => Self::scalar(argument(0).longest),
            Growth::Sum => Self::scalar(magnitudes.sum::<f64>().ceil()),
            Growth::Product => Self::scalar(magnitudes.map(|it| it + 1.0).product()),
            Growth::Choice => {
                let any = arguments.iter().copied().reduce(Self::or).unwrap_or(Self::NOTHING);
                if any.kind == ValueKind::Stored {
                    Self { kind: ValueKind::Text, ..any }
                } else {
                    any
                }
            }
            Growth::AtMost(bytes) => Self::text(bytes, bytes),
            Growth::Times(factor) | Growth::Parsed(factor) => linear(SCALAR_BYTES, &|_, _| factor),
            // Only the first of several nested edits can make the document itself longer.
            Growth::Edited => {
                let escapes = |at, it: Self| {
                    if (at, it.kind) == (0, ValueKind::Edited) { 1.0 } else { JSON_ESCAPE }
                };
                Self { kind: ValueKind::Edited, ..linear(SCALAR_BYTES, &escapes) }
            }
            // `%W` is the name of a day, in any language.
            Growth::Formatted => linear(SCALAR_BYTES, &only(1, 16.0)),
            Growth::Separated => {
                linear(0.0, &|at, _| if at == 0 { arguments.len() as f64 } else { 1.0 })
            }
            Growth::Repeated => linear(0.0, &only(0, argument(1).magnitude + 1.0)),
            Growth::Characters(at) => {
                let bytes = (argument(at).magnitude + 1.0) * if at == 0 { 1.0 } else { CHARACTER };
                Self::text(bytes, bytes)
            }
            Growth::Replaced => linear(argument(2).longest, &only(0, 1.0 + argument(2).longest)),
            Growth::Substituted(characters) => {
                linear(0.0, &only(0, (argument(2).longest / characters).max(1.0)))
            }
            Growth::Paths => linear(SCALAR_BYTES, &only(0, argument(0).longest)),
            Growth::Json | Growth::JsonOfRows => {
                let nodes = Self::JSON_NODE * (arguments.len() + 1) as f64;
                let escapes = |_, it: Self| match it.kind {
                    ValueKind::Text | ValueKind::Edited => JSON_ESCAPE,
                    ValueKind::Scalar | ValueKind::Stored | ValueKind::Json => 1.0,
                };
                Self { kind: ValueKind::Json, ..linear(nodes, &escapes) }
            }
            Growth::Joined | Growth::Tags | Growth::TextOfRows => linear(1.0, &|_, _| 1.0),
            Growth::Unknown => Self::text(f64::INFINITY, f64::INFINITY),
        }
    }
}

/// A product in which nothing times infinity is nothing.
fn times(factor: f64, bytes: f64) -> f64 {
    if factor == 0.0 || bytes == 0.0 { 0.0 } else { factor * bytes }
}
