//! The few lines that end a run.

use extdedup::{Recall, Report, Size};
use indicatif::{BinaryBytes, HumanCount};

/// `target` names the output, if it is a file.
pub fn of(report: &Report, recall: Recall, cap: Size, target: Option<&str>) -> String {
    let (passed, others) = match recall {
        Recall::Add => ("added", "not"),
        Recall::Forget => ("removed", "not"),
        _ => ("written", "dropped"),
    };
    let mut counts = format!(
        "{} read, {} {passed}",
        HumanCount(report.read),
        HumanCount(report.written)
    );
    counts.extend(target.map(|target| format!(" to {target}")));
    counts += &format!(", {} {others}", HumanCount(report.dropped));
    for (count, what) in [
        (report.rejected, "rejected"),
        (report.keyless, "without a key"),
    ] {
        counts.extend((count > 0).then(|| format!(", {} {what}", HumanCount(count))));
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
        .chain(report.notes.iter().map(super::option_names::with_flags))
        .map(|line| wrapped(&line, width))
        .collect();
    lines.join("\n")
}

/// Breaks `line` between its clauses or, failing that, its words. A terminal would break anywhere.
fn wrapped(line: &str, width: usize) -> String {
    let fits = |text: &str| console::measure_text_width(text.trim_end()) <= width;
    let pieces = line
        .split_inclusive(", ")
        .flat_map(|clause| match fits(clause) {
            true => vec![clause],
            false => clause.split_inclusive(' ').collect(),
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
    Vec::from_iter(lines.iter().map(|line| line.trim_end())).join("\n")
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
