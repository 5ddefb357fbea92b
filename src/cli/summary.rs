//! The few lines that end a run.

use extdedup::{Recall, Report, Size};
use indicatif::{BinaryBytes, HumanCount};

use super::option_names::with_flags;

/// `output_name` is given if the output is a file.
pub fn summary(report: &Report, recall: Recall, cap: Size, output_name: Option<&str>) -> String {
    let (written_label, dropped_label) = match recall {
        Recall::Add => ("added", "not"),
        Recall::Forget => ("removed", "not"),
        _ => ("written", "dropped"),
    };
    let mut counts = format!(
        "{} read, {} {written_label}",
        HumanCount(report.read),
        HumanCount(report.written)
    );
    if let Some(name) = output_name {
        counts += &format!(" to {name}");
    }
    counts += &format!(", {} {dropped_label}", HumanCount(report.dropped));
    if report.rejected > 0 {
        counts += &format!(", {} rejected", HumanCount(report.rejected));
    }
    if report.keyless > 0 {
        counts += &format!(", {} without a key", HumanCount(report.keyless));
    }
    let spill = if report.spill_bytes > 0 {
        format!("{} spilled", BinaryBytes(report.spill_bytes))
    } else {
        "no spill".into()
    };
    let costs = format!(
        "{:.2} s, peak memory {} of {cap}, {spill}",
        report.seconds,
        BinaryBytes(report.peak_rss_bytes)
    );
    let width = console::Term::stderr()
        .size_checked()
        .map_or(usize::MAX, |(_, columns)| columns.into());
    let lines: Vec<_> = [counts, costs]
        .into_iter()
        .chain(report.notes.iter().map(with_flags))
        .map(|line| wrapped(&line, width))
        .collect();
    lines.join("\n")
}

/// Breaks `line` between its clauses or, failing that, its words. A terminal would break anywhere.
fn wrapped(line: &str, width: usize) -> String {
    let fits = |text: &str| console::measure_text_width(text.trim_end()) <= width;
    let pieces = line.split_inclusive(", ").flat_map(|clause| {
        if fits(clause) {
            vec![clause]
        } else {
            clause.split_inclusive(' ').collect()
        }
    });
    let mut lines = vec![String::new()];
    for piece in pieces {
        match lines.last_mut() {
            Some(last) if last.is_empty() || fits(&format!("{last}{piece}")) => {
                last.push_str(piece)
            }
            _ => lines.push(piece.into()),
        }
    }
    let trimmed: Vec<_> = lines.iter().map(|line| line.trim_end()).collect();
    trimmed.join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_breaks_between_clauses_and_never_in_a_number() {
        let line = "1,000,000 read, 632,113 written to a long name, 367,887 dropped";
        assert_eq!(
            super::wrapped(line, 50),
            "1,000,000 read, 632,113 written to a long name,\n367,887 dropped"
        );
        assert_eq!(
            super::wrapped(line, 20),
            "1,000,000 read,\n632,113 written to a\nlong name,\n367,887 dropped"
        );
    }
}
