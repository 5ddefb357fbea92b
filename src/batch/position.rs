//! Where a record is: the number of its input, and its row within that input.

use std::ops::Range;

/// The input's number in the high bits, and the row's in the low bits. So positions sort in input
/// order, and no input's positions depend on the length of another input.
pub type Position = u64;

const ROW_BITS: u32 = 40;

/// The most rows that an input can have, unless it is the last.
pub const MAX_ROWS: u64 = 1 << ROW_BITS;

#[inline(always)]
pub fn of(input: usize, row: u64) -> Position {
    ((input as u64) << ROW_BITS) + row
}

#[inline(always)]
pub fn input_of(position: Position) -> usize {
    (position >> ROW_BITS) as usize
}

/// Gives each of some positions an *ordinal*: a number from 0, without the gaps between inputs.
#[derive(Clone, Debug, Default)]
pub struct PositionIndex {
    first_input: usize,
    /// For each input from the first on, the difference between a position and its ordinal.
    gaps: Vec<u64>,
    len: u64,
}

impl PositionIndex {
    /// Adds positions that follow on from the last ones, or are the first of a later input.
    pub fn push(&mut self, positions: Range<Position>) {
        if self.gaps.is_empty() {
            self.first_input = input_of(positions.start);
        }
        let inputs = input_of(positions.end) - self.first_input + 1;
        self.gaps.resize(inputs, positions.start - self.len);
        self.len += positions.end - positions.start;
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    #[inline(always)]
    pub fn ordinal_of(&self, position: Position) -> u64 {
        position - self.gaps[input_of(position) - self.first_input]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_are_numbered_without_gaps() {
        let ranges = [
            (2, 5..7),
            (2, 7..9),
            (3, 0..0),
            (5, 0..3),
            (6, MAX_ROWS - 1..MAX_ROWS + 1),
        ];
        let ranges = ranges.map(|(input, rows)| of(input, rows.start)..of(input, rows.end));
        let mut index = PositionIndex::default();
        for range in ranges.clone() {
            index.push(range);
        }
        let numbers = ranges
            .into_iter()
            .flatten()
            .map(|position| index.ordinal_of(position));
        assert_eq!(Vec::from_iter(numbers), Vec::from_iter(0..9));
        assert_eq!(index.len(), 9);
    }
}
