//! Decides whether a table's first row is a header, and what follows from that for the job.

use super::cells::FirstRow;
use super::sample::TableSample;
use super::trial::SeparatorTrial;
use crate::format::table::dialect::HeaderRepeats;
use crate::format::table::options::TableRole;

pub struct HeaderDecision {
    /// The index of the table's first row: the header, if there is one.
    pub row: usize,
    /// `Either` is treated as a header.
    pub kind: FirstRow,
    /// A key field is given by name.
    has_named_key: bool,
    /// Neither an option nor a key's name says whether there is a header.
    pub is_inferred: bool,
}

impl HeaderDecision {
    /// The table starts at the row `first`, unless the rows above that one are records too.
    pub fn new(sample: &TableSample, trial: &SeparatorTrial, first: usize) -> Self {
        let option = sample.options.header;
        let role = sample.options.role;
        let max_columns = trial.max_columns(first);
        // A number past the last column can only be a name, such as a year.
        let is_name = |key: &String| {
            key.parse::<usize>()
                .map_or(true, |number| number > max_columns)
        };
        let has_named_key = sample.keys.iter().any(is_name);
        let is_named_side_file = role.is_side() && has_named_key;

        let mut row = first;
        let kind = if is_named_side_file {
            // A side file of bare values has no column with the key's name.
            let is_list = !trial.has_names(first, &sample.key_names)
                && trial.classify(first) == FirstRow::Record;
            if is_list {
                FirstRow::Record
            } else {
                FirstRow::Header
            }
        } else if option == Some(false) {
            FirstRow::Record
        } else if has_named_key || (option == Some(true) && !role.is_side()) {
            FirstRow::Header
        } else if option == Some(true) && role == TableRole::Side {
            // The header of such a side file is read as a key too, so no key is lost.
            FirstRow::Either
        } else if trial.rows[0].columns == trial.rows[first].columns
            && trial.classify(0) == FirstRow::Record
        {
            row = 0;
            FirstRow::Record
        } else {
            match trial.classify(first) {
                // A header among a store's keys does less harm than a key left out.
                FirstRow::Either if role == TableRole::Stored && max_columns == 1 => {
                    FirstRow::Record
                }
                kind => kind,
            }
        };
        Self {
            row,
            kind,
            has_named_key,
            is_inferred: !has_named_key && (option.is_none() || role.is_side()),
        }
    }

    pub fn has_header(&self) -> bool {
        self.kind != FirstRow::Record
    }

    /// The number of the trial's rows that are a title.
    pub fn title_rows(&self, trial: &SeparatorTrial, role: TableRole) -> usize {
        // Without a header, a short row at the top may just as well be a record as a title.
        let has_title = self.has_header()
            || (role == TableRole::SideOfIds && trial.classify(0) != FirstRow::Record);
        if has_title { self.row } else { 0 }
    }

    /// The offset of the first record in the input.
    pub fn records_start(&self, trial: &SeparatorTrial, role: TableRole) -> usize {
        if !self.has_header() {
            trial.rows[self.title_rows(trial, role)].range.start
        } else if role == TableRole::Side && self.is_inferred {
            // A row that only seems to be a header or a title may be a key to suppress.
            trial.rows[0].range.start
        } else {
            trial.rows[self.row].range.end
        }
    }

    pub fn repeats(&self, trial: &SeparatorTrial, role: TableRole) -> HeaderRepeats {
        let is_one_named_column = self.has_named_key && trial.rows[self.row].columns == 1;
        if role.is_side() || !self.has_header() || is_one_named_column {
            HeaderRepeats::Keep
        } else if !self.is_inferred {
            HeaderRepeats::DropRow
        } else if role == TableRole::CountedMain {
            HeaderRepeats::RefuseKey {
                is_surely_header: self.kind == FirstRow::Header,
            }
        } else {
            HeaderRepeats::DropKey
        }
    }
}
