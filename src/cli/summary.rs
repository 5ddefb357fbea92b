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
    let mut counts =
        format!("{} read, {} {passed}", HumanCount(report.read), HumanCount(report.written));
    counts.extend(target.map(|target| format!(" to {target}")));
    counts += &format!(", {} {others}", HumanCount(report.dropped));
    for (count, what) in [(report.rejected, "rejected"), (report.keyless, "without a key")] {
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
    [counts, costs].iter().chain(&report.notes).map(String::as_str).collect::<Vec<_>>().join("\n")
}
