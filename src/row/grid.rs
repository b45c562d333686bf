//! Rows of values, packed. A fleet has tens of thousands of streams, and an allocation for each of
//! their values would cost more than reading them does.

use std::ops::Range;

use super::Value;

/// A [`Value`] whose bytes are a `T`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Datum<T> {
    Null,
    Bytes(T),
    Int(i64),
    UInt(u64),
    Float(f32),
    Double(f64),
    /// From the year to the microseconds.
    Date(u16, u8, u8, u8, u8, u8, u32),
    /// Whether it is negative, then from the days to the microseconds.
    Time(bool, u32, u8, u8, u8, u32),
}

/// A value that is lent.
pub(crate) type Cell<'a> = Datum<&'a [u8]>;

/// A value with the place of its bytes in a grid.
type StoredCell = Datum<Span>;

/// Packed, so that a [`StoredCell`] takes 16 bytes. No packet of MySQL's has over 1 GiB, and so no value
/// is too long for it.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed(4))]
struct Span {
    start: usize,
    length: u32,
}

impl<T> Datum<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Datum<U> {
        match self {
            Self::Null => Datum::Null,
            Self::Bytes(bytes) => Datum::Bytes(convert(bytes)),
            Self::Int(number) => Datum::Int(number),
            Self::UInt(number) => Datum::UInt(number),
            Self::Float(number) => Datum::Float(number),
            Self::Double(number) => Datum::Double(number),
            Self::Date(y, m, d, h, min, s, micros) => Datum::Date(y, m, d, h, min, s, micros),
            Self::Time(negative, d, h, min, s, micros) => {
                Datum::Time(negative, d, h, min, s, micros)
            }
        }
    }

    pub fn bytes(self) -> Option<T> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}

impl<'a> From<&'a Value> for Cell<'a> {
    fn from(value: &'a Value) -> Self {
        match *value {
            Value::NULL => Self::Null,
            Value::Bytes(ref bytes) => Self::Bytes(bytes),
            Value::Int(number) => Self::Int(number),
            Value::UInt(number) => Self::UInt(number),
            Value::Float(number) => Self::Float(number),
            Value::Double(number) => Self::Double(number),
            Value::Date(y, m, d, h, min, s, micros) => Self::Date(y, m, d, h, min, s, micros),
            Value::Time(negative, d, h, min, s, micros) => {
                Self::Time(negative, d, h, min, s, micros)
            }
        }
    }
}

impl<T: Into<Vec<u8>>> From<Datum<T>> for Value {
    fn from(datum: Datum<T>) -> Self {
        match datum {
            Datum::Null => Self::NULL,
            Datum::Bytes(bytes) => Self::Bytes(bytes.into()),
            Datum::Int(number) => Self::Int(number),
            Datum::UInt(number) => Self::UInt(number),
            Datum::Float(number) => Self::Float(number),
            Datum::Double(number) => Self::Double(number),
            Datum::Date(y, m, d, h, min, s, micros) => Self::Date(y, m, d, h, min, s, micros),
            Datum::Time(negative, d, h, min, s, micros) => {
                Self::Time(negative, d, h, min, s, micros)
            }
        }
    }
}

/// A list of rows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Grid {
    /// Each row's slots.
    rows: Vec<Range<usize>>,
    slots: Vec<StoredCell>,
    bytes: Vec<u8>,
}

/// A row of a [`Grid`].
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    slots: &'a [StoredCell],
    bytes: &'a [u8],
}

/// What a column of [`Grid::project`] holds.
#[derive(Debug, PartialEq)]
pub(crate) enum Output {
    Column(usize),
    Constant(Value),
}

impl<'a> Row<'a> {
    /// Past the row's end, values are NULL.
    pub fn get(self, column: usize) -> Cell<'a> {
        self.slots.get(column).map_or(Cell::Null, |slot| self.lend(*slot))
    }

    pub fn cells(self) -> impl ExactSizeIterator<Item = Cell<'a>> {
        self.slots.iter().map(move |slot| self.lend(*slot))
    }

    /// The memory that it takes in a grid.
    pub fn footprint(self) -> usize {
        size_of::<Range<usize>>() + size_of_val(self.slots) + self.string_bytes()
    }

    /// The length of all its strings.
    pub fn string_bytes(self) -> usize {
        self.slots.iter().filter_map(|slot| slot.bytes()).map(|span| span.length as usize).sum()
    }

    fn lend(self, slot: StoredCell) -> Cell<'a> {
        slot.map(|Span { start, length }| &self.bytes[start..start + length as usize])
    }
}

impl Grid {
    /// With room for so many rows and values in all, but not for their bytes.
    pub fn with_capacity(rows: usize, values: usize) -> Self {
        Self {
            rows: Vec::with_capacity(rows),
            slots: Vec::with_capacity(values),
            bytes: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The memory that it takes, rows that have been cut or filtered out included.
    pub fn footprint(&self) -> usize {
        size_of_val(&*self.rows) + size_of_val(&*self.slots) + self.bytes.len()
    }

    pub fn row(&self, at: usize) -> Row<'_> {
        self.lend(&self.rows[at])
    }

    pub fn rows(&self) -> impl DoubleEndedIterator<Item = Row<'_>> {
        self.rows.iter().map(|row| self.lend(row))
    }

    fn lend(&self, row: &Range<usize>) -> Row<'_> {
        Row { slots: &self.slots[row.clone()], bytes: &self.bytes }
    }

    /// Adds a row, and returns it.
    pub fn push<T: AsRef<[u8]>>(&mut self, row: impl IntoIterator<Item = Datum<T>>) -> Row<'_> {
        let start = self.slots.len();
        self.slots.extend(row.into_iter().map(|datum| store(&mut self.bytes, datum)));
        self.rows.push(start..self.slots.len());
        self.row(self.len() - 1)
    }

    /// Keeps the rows that pass a test, which can also end the search.
    pub fn filter<E>(mut self, keep: impl Fn(Row) -> Result<bool, E>) -> Result<Self, E> {
        let mut kept = 0;
        for at in 0..self.len() {
            if keep(self.row(at))? {
                self.rows.swap(kept, at);
                kept += 1;
            }
        }
        self.rows.truncate(kept);
        Ok(self)
    }

    /// Replaces each value of a column that all rows have.
    pub fn update(&mut self, column: usize, change: impl Fn(Cell) -> Cell<'static>) {
        for at in 0..self.len() {
            let new = change(self.row(at).get(column));
            self.slots[self.rows[at].clone()][column] = store(&mut self.bytes, new);
        }
    }

    /// A stable sort.
    pub fn sort_by(&mut self, compare: impl Fn(Row, Row) -> std::cmp::Ordering) {
        let mut rows = std::mem::take(&mut self.rows);
        rows.sort_by(|a, b| compare(self.lend(a), self.lend(b)));
        self.rows = rows;
    }

    /// Keeps `limit` rows after the first `offset`.
    pub fn cut(&mut self, offset: u64, limit: u64) {
        let [offset, limit] = [offset, limit].map(|count| count.min(self.len() as u64) as usize);
        self.rows.drain(..offset);
        self.rows.truncate(limit);
    }

    /// Makes a row of these outputs from each row, without copying any bytes. `admit` sees each
    /// new row, and can refuse it.
    pub fn project<E>(
        mut self,
        outputs: &[Output],
        admit: impl Fn(Row) -> Result<(), E>,
    ) -> Result<Self, E> {
        let Self { rows, slots, bytes } = &mut self;
        let source = |output: &Output| match output {
            Output::Column(at) => (Some(*at), StoredCell::Null),
            Output::Constant(value) => (None, store(bytes, Cell::from(value))),
        };
        let sources: Vec<_> = outputs.iter().map(source).collect();
        let mut new = Vec::with_capacity(sources.len());
        for row in rows {
            let old = &slots[row.clone()];
            new.clear();
            new.extend(sources.iter().map(|(at, constant)| at.map_or(*constant, |at| old[at])));
            admit(Row { slots: &new, bytes })?;
            // The new row takes the old one's place if it fits there.
            if new.len() <= old.len() {
                row.end = row.start + new.len();
                slots[row.clone()].copy_from_slice(&new);
            } else {
                *row = slots.len()..slots.len() + new.len();
                slots.extend(&new);
            }
        }
        Ok(self)
    }
}

fn store(bytes: &mut Vec<u8>, datum: Datum<impl AsRef<[u8]>>) -> StoredCell {
    datum.map(|new| {
        let start = bytes.len();
        bytes.extend_from_slice(new.as_ref());
        Span { start, length: new.as_ref().len() as u32 }
    })
}

impl FromIterator<Vec<Value>> for Grid {
    fn from_iter<T: IntoIterator<Item = Vec<Value>>>(rows: T) -> Self {
        let mut grid = Self::default();
        for row in rows {
            grid.push(row.iter().map(Cell::from));
        }
        grid
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_projection_may_be_narrower_or_wider_than_its_rows() {
        let project = |columns: &[usize]| {
            let mut grid: Grid = [["a", "b"], ["c", "d"]]
                .map(|row| row.map(Value::from).to_vec())
                .into_iter()
                .collect();
            grid.sort_by(|a, b| b.get(0).bytes().cmp(&a.get(0).bytes()));
            let outputs: Vec<_> = columns.iter().copied().map(Output::Column).collect();
            let grid = grid.project(&outputs, |_| Ok::<_, ()>(())).unwrap();
            let text = |row: Row| row.cells().filter_map(Cell::bytes).collect::<Vec<_>>().concat();
            grid.rows().map(text).collect::<Vec<_>>()
        };
        assert_eq!(project(&[1]), [b"d", b"b"]);
        assert_eq!(project(&[1, 0]), [b"dc", b"ba"]);
        assert_eq!(project(&[1, 0, 1]), [b"dcd", b"bab"]);
    }
}
