//! Runs all tasks of a cluster job in this process, and compares the output with one machine's.

use std::fmt::Write as _;
use std::fs;
use std::path::PathBuf;

use extdedup::cluster::{Inbox, Split, Stage};
use extdedup::{Error, Format, Job, Keep, Occurring, Order, Output, Report, Size};
use tempfile::TempDir;

const WORKERS: usize = 4;

type Message = Vec<u8>;

fn inbox(messages: Vec<Message>) -> Box<Inbox<'static>> {
    // A task must take its messages in any order.
    let reversed = messages.into_iter().rev();
    Box::new(reversed.map(|message| Ok(Box::new(message) as _)))
}

/// Runs the tasks of one job, as a scheduler does.
struct Scheduler<'a> {
    split: Split,
    new_job: &'a dyn Fn() -> Job<'static>,
    parts: TempDir,
}

/// The results of a stage, by task number.
#[derive(Default)]
struct StageResults {
    messages: Vec<Vec<Message>>,
    reports: Vec<Report>,
}

impl<'a> Scheduler<'a> {
    fn new(new_job: &'a dyn Fn() -> Job<'static>) -> extdedup::Result<Self> {
        Ok(Self {
            split: Split::new(&new_job(), WORKERS)?,
            new_job,
            parts: tempfile::tempdir().unwrap(),
        })
    }

    fn part(&self, number: usize) -> PathBuf {
        self.parts.path().join(format!("part-{number}"))
    }

    fn run_stage(&self, stage: Stage, previous: &StageResults) -> extdedup::Result<StageResults> {
        let split = Split::from_bytes(&self.split.to_bytes())?;
        assert_eq!(split, self.split);
        let mut results = StageResults::default();
        for number in 0..stage.tasks {
            let mut job = (self.new_job)();
            job.output = self.part(number).into();
            let received = previous.messages.iter().map(|sent| sent[number].clone());
            let mut received = inbox(received.collect());
            let mut sent = Vec::new();
            let report = split.run(job, stage, number, &mut *received, &mut |message| {
                sent.push(message.to_vec());
                Ok(())
            })?;
            assert_eq!(sent.len(), stage.messages, "{stage:?}");
            results.messages.push(sent);
            results.reports.push(report);
        }
        Ok(results)
    }

    /// Returns the results of each stage after the sampling.
    fn run(&mut self) -> extdedup::Result<Vec<StageResults>> {
        let nothing = StageResults::default();
        let samples = self.run_stage(self.split.sampling(), &nothing)?;
        self.split.learn(&mut *inbox(samples.messages.concat()))?;
        let mut results = Vec::new();
        for stage in self.split.stages() {
            results.push(self.run_stage(stage, results.last().unwrap_or(&nothing))?);
        }
        Ok(results)
    }
}

/// The files `first`, `second`, `packed.zst`, `except` and `intersect`, in one format.
struct Files {
    folder: TempDir,
    format: Format,
}

impl Files {
    fn new(format: Format) -> Self {
        let files = Self {
            folder: tempfile::tempdir().unwrap(),
            format,
        };
        for (name, seed, count) in [
            ("first", 1, 40_000),
            ("second", 2, 15_000),
            ("except", 3, 9000),
            ("intersect", 4, 30_000),
        ] {
            fs::write(files.path(name), records(format, seed, count)).unwrap();
        }
        let packed = zstd::encode_all(&records(format, 5, 10_000)[..], 1).unwrap();
        fs::write(files.path("packed.zst"), packed).unwrap();
        files
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn job(&self) -> Job<'static> {
        let inputs = ["first", "packed.zst", "second"].map(|name| self.path(name));
        let mut job = Job::new(inputs, Output::Discard);
        job.options.format = Some(self.format);
        job.options.mem = Size::mib(32);
        if self.format == Format::Csv {
            job.options.keys = vec!["key".into()];
        }
        job
    }

    /// Checks one job, in both orders.
    fn check(&self, label: &str, configure: impl Fn(&mut Job)) {
        for order in [Order::Sorted, Order::Input] {
            let label = format!("{:?}, {order:?}, {label}", self.format);
            let new_job = || {
                let mut job = self.job();
                job.options.order = Some(order);
                configure(&mut job);
                job
            };
            let mut local_job = new_job();
            local_job.output = self.path("expected").into();
            let expected = local_job.run().expect(&label);
            assert!(
                expected.written > 1000 && expected.dropped > 1000,
                "{label}"
            );

            let mut scheduler = Scheduler::new(&new_job).expect(&label);
            let stages = scheduler.run().expect(&label);
            let readers = &stages[0].reports;
            let writers = &stages[stages.len() - 1].reports;
            assert!(readers.len() > 3, "{label}: no input was cut into pieces");
            let nonempty_parts = writers.iter().filter(|report| report.written > 0);
            assert!(nonempty_parts.count() > 1, "{label}");

            let parts = (0..writers.len()).map(|number| fs::read(scheduler.part(number)).unwrap());
            let output = Vec::from_iter(parts).concat();
            assert!(
                output == fs::read(self.path("expected")).unwrap(),
                "{label}"
            );
            let read: u64 = readers.iter().map(|report| report.read).sum();
            let written: u64 = writers.iter().map(|report| report.written).sum();
            assert_eq!(read, expected.read, "{label}");
            assert_eq!(written, expected.written, "{label}");
        }
    }

    fn check_every_selection(&self) {
        self.check("distinct", |_| ());
        self.check("keep last", |job| job.options.keep = Keep::Last);
        self.check("repeated", |job| {
            job.options.occurring = Occurring::Repeatedly;
        });
        if !matches!(self.format, Format::U32 | Format::U64) {
            self.check("counts", |job| job.options.count = true);
        }
        self.check("except", |job| job.except.push(self.path("except").into()));
        self.check("except and intersect", |job| {
            job.except.push(self.path("except").into());
            job.intersect.push(self.path("intersect").into());
            job.intersect.push(self.path("packed.zst").into());
        });
    }
}

/// Records whose keys are drawn from 30,000, so that they repeat within and between files.
fn records(format: Format, seed: u64, count: u64) -> Vec<u8> {
    let ids = (0..count).map(|row| {
        let hash = rapidhash::v3::rapidhash_v3(&(seed << 32 | row).to_le_bytes());
        (hash % 30_000).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    });
    match format {
        Format::U32 => ids.flat_map(|id| (id as u32).to_le_bytes()).collect(),
        Format::U64 => ids.flat_map(u64::to_le_bytes).collect(),
        Format::Csv => {
            let mut text = String::from("row,key,note\n");
            for (row, id) in ids.enumerate() {
                // A piece must not start at a line break within quotes.
                let note = ["plain", "\"two\nlines, \"\"quoted\"\"\""][row % 2];
                writeln!(text, "{seed}-{row},k{id:x},{note}").unwrap();
            }
            text.into()
        }
        _ => String::from_iter(ids.map(|id| format!("{}\n", id >> 20))).into(),
    }
}

#[test]
fn raw_ids_give_the_output_of_one_machine() {
    Files::new(Format::U32).check_every_selection();
    Files::new(Format::U64).check_every_selection();
}

#[test]
fn decimal_ids_give_the_output_of_one_machine() {
    Files::new(Format::Decimal).check_every_selection();
}

#[test]
fn lines_give_the_output_of_one_machine() {
    Files::new(Format::Lines).check_every_selection();
}

#[test]
fn csv_gives_the_output_of_one_machine() {
    Files::new(Format::Csv).check_every_selection();
}

#[test]
fn an_input_that_changes_after_the_split_is_an_error() {
    let files = Files::new(Format::Lines);
    let new_job = || files.job();
    let mut scheduler = Scheduler::new(&new_job).unwrap();
    fs::write(files.path("second"), "shorter\n").unwrap();
    let error = scheduler.run().err().unwrap();
    assert!(matches!(error, Error::Input { .. }), "{error}");
    assert!(error.to_string().contains("has changed"), "{error}");
}

#[test]
fn a_split_from_another_version_is_refused() {
    let split = Split::new(&Files::new(Format::U32).job(), WORKERS).unwrap();
    let text = String::from_utf8(split.to_bytes()).unwrap();
    let older = text.replacen(env!("CARGO_PKG_VERSION"), "0.0.1", 1);
    assert!(matches!(
        Split::from_bytes(older.as_bytes()),
        Err(Error::Usage(_))
    ));
}
