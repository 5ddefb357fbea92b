//! Opens what a job reads and writes, runs the engine that suits it, and closes all again.

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::identify::{Files, identify};
use super::outputs::{self, Outputs, Unopened};
use super::pass::Inputs;
use super::renderers::Renderers;
use super::rounds::History;
use super::schema::join_headers;
use super::schema_check::SchemaCheck;
use super::survey::{self, origin};
use super::with_filter::WithFilter;
use super::with_store::WithStore;
use super::{Context, Job, Options, Recall, Report, by_key, id_set};
use crate::distributed::Task;
use crate::error::{Error, Result, usage};
use crate::exec::{Phase, Progress};
use crate::format::table::{OwnedHeader, Table};
use crate::format::{Dialect, Format, IdDialect, KeyKind, ReadOptions, Renderer};
use crate::io::compression::Compression;
use crate::io::input::{Head, Input, InputProbe, Origin, Preamble, Source};
use crate::io::output::{Output, SpoolOptions};
use crate::key::IntKey;
use crate::memory::BufferPool;
use crate::memory::Size;
use crate::plan::memory::{EnginePlan, MemoryPlan, Requirements, check_list_fits};
use crate::plan::spec::Spec;
use crate::sys;

/// From so many lines of digits on, `--format decimal` is worth a word.
const MANY_NUMBERS: u64 = 100_000;

/// With a `task`, the job is only that share of a larger one.
pub fn run(
    mut job: Job,
    planner: impl FnOnce(Size, &Requirements) -> Result<MemoryPlan>,
    task: Option<&mut Task>,
) -> Result<Report> {
    let began = Instant::now();
    check_list_fits(job.options.mem, job.list_bytes())?;
    job.progress.begin(Phase::Read, None);
    let mut files = identify(&mut job)?;
    let spec = Spec::of(&job, &files, task.as_deref())?;
    let has_history = job.has_history();
    let remembers_output = job.can_remember() && job.options.recall == Recall::New;
    let spares_batch = job.can_remember()
        && !job.options.force
        && matches!(job.options.recall, Recall::New | Recall::DryRun);
    outputs::check_apart(&job)?;
    outputs::check_can_open(&job, spares_batch)?;
    let mut survey = survey::survey(&mut job, &mut files, &spec)?;
    task.iter()
        .for_each(|task| task.add_needs(&mut survey.needs));
    let (is_whole, writes_header) = (
        task.is_none(),
        task.as_deref().is_none_or(Task::writes_header),
    );
    let plan = planner(job.options.mem, &survey.needs)?;
    let schema_check = SchemaCheck::new(later_columns(&job, &files, &spec, &plan)?);
    let compression = files.inputs[0].probe.compression;

    let Job {
        inputs,
        output,
        except,
        intersect,
        append_to,
        seen,
        bloom,
        dropped,
        rejects,
        stats,
        options,
        progress,
    } = job;
    let is_discarded = matches!(output, Output::Discard);
    let spooling = SpoolOptions {
        folder: options
            .temp_dir
            .clone()
            .unwrap_or_else(Options::default_temp_dir),
        in_memory: plan.deferred_bytes,
    };
    let sides = append_to
        .iter()
        .map(|path| Input::Path(path.clone()))
        .chain(except)
        .chain(intersect);
    let side_origins: Vec<_> = sides
        .zip(files.sides)
        .zip(&spec.sides)
        .map(|((input, file), (reading, _))| origin(input, file.probe, reading, is_whole))
        .collect();
    let origins = inputs
        .into_iter()
        .zip(files.inputs)
        .zip(&spec.inputs)
        .map(|((input, file), (reading, _))| Origin {
            idle_notice: survey.idle_notice,
            ..origin(input, file.probe, reading, is_whole)
        })
        .collect();
    let mut outputs = Outputs::open(
        Unopened {
            main: output,
            dropped,
            rejects,
            stats,
            append_to,
            is_durable: remembers_output || !is_whole,
            spares_batch,
        },
        &spec,
        &plan,
        &spooling,
        &progress,
    )?;
    let store = BufferPool::new(
        plan.block_len,
        plan.queue_bytes,
        plan.cap,
        spooling.folder.clone(),
    )?;
    let mut history = match (seen, bloom) {
        (Some(location), _) => Some(History::Store(
            WithStore::open(
                &location,
                &options,
                survey.masks,
                &spec,
                &plan,
                &spooling.folder,
                &progress,
            )?
            .into(),
        )),
        (_, Some(location)) => Some(History::Filter(
            WithFilter::open(&location, &options, &spec, &plan, &store)?.into(),
        )),
        _ => None,
    };

    let is_live = survey.is_live;
    let watched: Vec<_> = spec.inputs.iter().map(|_| OnceLock::new()).collect();
    let open_main = |head: &Head| {
        let opened =
            schema_check.open_input(head.input, head, &spec, schema_check.preferred_syntax())?;
        let Some((preamble, watching)) = opened else {
            return Ok(None);
        };
        if let Some(dialect) = watching {
            watched[head.input].get_or_init(|| dialect);
        }
        Ok(Some(preamble))
    };
    let open_side = |head: &Head| schema_check.open_side(head.input, head, &spec);
    progress.begin(Phase::Read, survey.stored_bytes);
    let mut report;
    (outputs, report) = std::thread::scope(|scope| {
        let main = Source::start(scope, origins, &open_main, plan.chunks, &progress)?.live(is_live);
        let sides = (!side_origins.is_empty())
            .then(|| Source::start(scope, side_origins, &open_side, plan.chunks, &progress))
            .transpose()?;
        let is_void = |dialect: &Dialect| dialect.table().is_some_and(Table::is_empty);
        let leading = main.framing(main.open_first(is_void, &progress)?);
        let (renderers, key_kind) = match leading {
            Dialect::Ids(first) => {
                let (renderers, domain) =
                    Renderers::for_ids(first, &spec, options.big_endian, is_whole)?;
                (
                    renderers,
                    KeyKind::Ids {
                        domain,
                        dotted: spec.format == Format::Ipv4,
                    },
                )
            }
            _ => (
                Renderers::for_records(leading, schema_check.schema.get(), &spec),
                KeyKind::Text(spec.rules),
            ),
        };
        let outputs = begin_outputs(outputs, leading, &renderers, writes_header, &spooling)?;
        let context = Context {
            spec: &spec,
            plan: &plan,
            main: Inputs {
                source: &main,
                readings: &spec.inputs,
            },
            sides: sides.as_ref().map(|source| Inputs {
                source,
                readings: &spec.sides,
            }),
            outputs: &outputs,
            store: &store,
            progress: &progress,
            schema_check: &schema_check,
            key_kind,
            keyless: options.keyless,
            renderers,
            leading,
            needs_headers: writes_header.into(),
            wrapper_hint: OnceLock::new(),
            input_bytes: survey.needs.input_bytes,
            plain_files: if is_whole {
                survey.plain_files
            } else {
                Vec::new()
            },
            is_live,
            is_discarded,
            watched: &watched,
            tally: Default::default(),
            is_all_digits: (spec.format == Format::Lines && !has_history).into(),
        };
        let report = work(&context, history.as_mut(), task, compression)?;
        Ok::<_, Error>((outputs, report))
    })?;
    let costs = || (sys::peak_resident_bytes(), began.elapsed().as_secs_f64());
    let committed = outputs.commit(&progress, || {
        (report.peak_rss_bytes, report.seconds) = costs();
        report.to_json()
    })?;
    let finished = committed
        .finish()
        .and_then(|()| history.map(|history| history.finish(&progress)).transpose())
        .map_err(|error| {
            if remembers_output {
                Error::NotRemembered(error.into())
            } else {
                error
            }
        })?;
    drop(store);
    if let Some(mut store) = finished.flatten() {
        // It can only be cancelled, and the job is done.
        let _ = store.compact(&progress);
        if options.recall == Recall::Forget && report.written == 0 && report.read > 0 {
            progress.notice(
                "the store had none of these keys; are they made as they were then?".into(),
            );
        }
    }
    (report.peak_rss_bytes, report.seconds) = costs();
    Ok(report)
}

/// Opens a file by itself, and shows `look` its source.
pub fn with_source<T>(
    path: &Path,
    reading: &ReadOptions,
    open: &(dyn Fn(&Head) -> Result<Option<Preamble<Dialect>>> + Sync),
    plan: &MemoryPlan,
    progress: &Progress,
    look: impl FnOnce(&Source<Dialect>) -> Result<T>,
) -> Result<T> {
    let input = Input::Path(path.into());
    let probe = InputProbe::new(&input)?;
    std::thread::scope(|scope| {
        let source = Source::start(
            scope,
            vec![origin(input, probe, reading, false)],
            open,
            plan.chunks,
            progress,
        )?;
        source.open_first(|_| false, progress)?;
        look(&source)
    })
}

/// Under `--union-columns`, the columns of the inputs after the first, for the header to have them all.
fn later_columns(
    job: &Job,
    files: &Files,
    spec: &Spec,
    plan: &MemoryPlan,
) -> Result<Option<OwnedHeader>> {
    let mut all: Option<OwnedHeader> = None;
    let later = job
        .inputs
        .iter()
        .zip(&files.inputs)
        .zip(&spec.inputs)
        .skip(1);
    for ((input, file), (reading, _)) in later.filter(|_| job.options.union_columns) {
        let Some(path) = input.path().filter(|_| file.probe.len.is_some()) else {
            return usage(format!(
                "--union-columns reads every header first, so {input} must be a file, or the first input"
            ));
        };
        let header = with_source(
            path,
            reading,
            &|head| reading.open(head, None),
            plan,
            &job.progress,
            |source| Ok(source.framing(0).table().and_then(Table::owned_header)),
        )?;
        match (&mut all, header) {
            (Some(all), Some(header)) => join_headers(all, header.as_header(), &input.to_string())?,
            (None, header) => all = header,
            (Some(_), None) => {}
        }
    }
    Ok(all)
}

/// Readies the outputs for their formats.
fn begin_outputs<'a>(
    mut outputs: Outputs<'a>,
    leading: &Dialect,
    renderers: &Renderers,
    writes_title: bool,
    spooling: &SpoolOptions,
) -> Result<Outputs<'a>> {
    let title = match leading {
        Dialect::Ids(IdDialect::Text { title, .. }) if writes_title => &title[..],
        _ => &[],
    };
    let begin = |sink, renderer: &Renderer| match renderer {
        Renderer::Ids(writer) => writer.begin(sink, title, spooling),
        _ => renderer.begin(sink, leading),
    };
    outputs.main = begin(outputs.main, &renderers.main)?;
    outputs.dropped = outputs
        .dropped
        .map(|sink| begin(sink, &renderers.dropped))
        .transpose()?;
    Ok(outputs)
}

fn run_engine<'j, K: IntKey>(
    job: &'j Context<'j, '_>,
    history: Option<&mut History>,
) -> Result<&'static str> {
    match (job.plan.engine, &job.key_kind, &job.renderers.main, history) {
        (EnginePlan::IdSet(shape), KeyKind::Ids { domain, .. }, Renderer::Ids(writer), history) => {
            id_set::run::<K>(job, shape, (domain, writer), history)
        }
        (EnginePlan::IdSet(_), ..) => unreachable!("only a job on IDs is planned as a set of them"),
        (EnginePlan::Records(shape), .., Some(history)) => history.write_records::<K>(job, shape),
        (EnginePlan::Records(shape), .., None) => by_key::run::<K>(job, shape),
    }
}

fn work<'j>(
    job: &'j Context<'j, '_>,
    mut history: Option<&mut History>,
    task: Option<&mut Task>,
    compression: Option<Compression>,
) -> Result<Report> {
    let is_whole = task.is_none();
    let is_narrow = matches!(&job.key_kind, KeyKind::Ids { domain, .. } if domain.int.width == 4);
    let run = if is_narrow {
        run_engine::<u32>
    } else {
        run_engine::<u64>
    };
    let strategy = match task {
        Some(task) if is_narrow => task.work::<u32>(job),
        Some(task) => task.work::<u64>(job),
        None => run(job, history.as_deref_mut()),
    }?;
    let (spill_bytes, peak_temp_bytes) = (job.store.spilled_bytes(), job.store.peak_temp_bytes());
    let strategy = format!(
        "{strategy}, {}",
        if spill_bytes > 0 {
            "spilled to disk"
        } else {
            "in memory"
        }
    );
    let mut report = Report {
        spill_bytes,
        peak_temp_bytes,
        strategy,
        ..job.tally.report()
    };

    if let Some(hint) = job
        .wrapper_hint
        .get()
        .filter(|_| is_whole && report.read == 1)
    {
        return Err(Error::malformed(
            job.main.source.name(0),
            format!("all of it is one record; {hint}"),
        ));
    }

    let (format, output_format) = (job.spec.format, job.spec.output.format);
    let mut facts = vec![format!("read as {format}")];
    facts.extend(compression.map(|compression| format!("compressed with {compression}")));
    facts.extend(job.leading.describe());
    facts.extend((format != output_format).then(|| format!("written as {output_format}")));
    report.notes.push(facts.join(", ").into());
    if let Some(History::Filter(filter)) = history.filter(|_| !job.spec.takes_every_record) {
        report.notes.push(
            format!(
                "about {:.0} new records are likely to have been dropped by mistake",
                filter.mistakes
            )
            .into(),
        );
    }
    if job.is_all_digits.load(Relaxed) && report.read >= MANY_NUMBERS {
        report.notes.push(
            "every line is a number: --format decimal is several times faster, and sorts by value"
                .into(),
        );
    }
    Ok(report)
}
