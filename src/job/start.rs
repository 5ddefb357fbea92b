//! Opens what a job reads and writes, runs the engine that suits it, and closes all again.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::checks::Agreement;
use super::cluster::Task;
use super::delivery::Renderers;
use super::outputs::{self, Outputs, Unopened};
use super::pass::Inputs;
use super::plan::{EnginePlan, Needs, Plan, check_list_fits};
use super::rounds::History;
use super::spec::{Appends, Spec};
use super::survey::{self, origin};
use super::with_filter::WithFilter;
use super::with_store::WithStore;
use super::{Context, Job, Options, Recall, Report, by_key, id_set};
use crate::budget::Size;
use crate::error::{Error, Result, usage};
use crate::format::{Dialect, Domain, Format, IdDialect, IdWriter, IntType, KeyKind, Renderer};
use crate::key::IntKey;
use crate::progress::Phase;
use crate::sink::{Output, Spooling};
use crate::source::{Head, Input, Source};
use crate::spill::Store;
use crate::sys;

/// From so many lines of digits on, `--format decimal` is worth a word.
const MANY_NUMBERS: u64 = 100_000;

/// With a `task`, the job is only that share of a larger one.
pub fn run(
    job: Job,
    planner: impl FnOnce(Size, &Needs) -> Result<Plan>,
    task: Option<&mut Task>,
) -> Result<Report> {
    let began = Instant::now();
    check_list_fits(job.options.mem, job.list_bytes())?;
    let spec = Spec::of_share(&job, task.as_deref())?;
    outputs::check_apart(&job)?;
    let mut survey = survey::survey(&job, &spec)?;
    task.iter().for_each(|task| task.add_needs(&mut survey.needs));
    let (is_whole, writes_top) = (task.is_none(), task.as_deref().is_none_or(Task::writes_top));
    let plan = planner(job.options.mem, &survey.needs)?;
    let has_history = job.has_history();
    let remembers_output = job.can_remember() && job.options.recall == Recall::New;
    let spares_batch = job.can_remember()
        && !job.options.force
        && matches!(job.options.recall, Recall::New | Recall::DryRun);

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
    let spooling = Spooling {
        folder: options.temp_dir.clone().unwrap_or_else(Options::default_temp_dir),
        in_memory: plan.deferred_bytes,
    };
    let sides =
        append_to.iter().map(|path| Input::Path(path.clone())).chain(except).chain(intersect);
    let side_origins: Vec<_> = sides
        .zip(&spec.sides)
        .map(|(input, (reading, _))| origin(input, reading, is_whole))
        .collect();
    let origins = inputs
        .into_iter()
        .zip(&spec.inputs)
        .map(|(input, (reading, _))| origin(input, reading, is_whole))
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
    let store = Store::new(plan.block_len, plan.pile_bytes, plan.cap, spooling.folder.clone())?;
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
    let agreement = Agreement::new(writes_top);
    let open_main = |head: &Head| {
        if let Some(reading) = spec.watched_readings.get(head.input) {
            let Some(mut preamble) = reading.open(head)? else { return Ok(None) };
            preamble.framing.keep_last_field();
            watched[head.input].get_or_init(|| preamble.framing);
        }
        let mut preamble = spec.inputs[head.input].0.open(head)?;
        preamble.iter_mut().try_for_each(|preamble| {
            agreement.main(head.input, head.name, &mut preamble.framing)
        })?;
        Ok(preamble)
    };
    let open_side = |head: &Head| {
        let mut preamble = spec.sides[head.input].0.open(head)?;
        preamble
            .iter_mut()
            .try_for_each(|preamble| agreement.side(head, &mut preamble.framing, &spec))?;
        Ok(preamble)
    };
    progress.begin(Phase::Read, survey.stored_bytes);
    let mut report;
    (outputs, report) = std::thread::scope(|scope| {
        let main = Source::start(scope, origins, &open_main, plan.chunks, &progress)?.live(is_live);
        let sides = (!side_origins.is_empty())
            .then(|| Source::start(scope, side_origins, &open_side, plan.chunks, &progress))
            .transpose()?;
        let (outputs, key_kind, id_renderers) = begin_outputs(
            outputs,
            main.first_framing(&progress)?,
            writes_top,
            &spec,
            &options,
            &spooling,
        )?;
        let context = Context {
            spec: &spec,
            plan: &plan,
            main: Inputs { source: &main, readings: &spec.inputs },
            sides: sides.as_ref().map(|source| Inputs { source, readings: &spec.sides }),
            outputs: &outputs,
            store: &store,
            progress: &progress,
            agreement: &agreement,
            key_kind,
            keyless: options.keyless,
            id_renderers,
            input_bytes: survey.needs.input_bytes,
            plain_files: if is_whole { survey.plain_files } else { Vec::new() },
            is_live,
            is_discarded,
            watched: &watched,
            tally: Default::default(),
            is_all_digits: (spec.format == Format::Lines && !has_history).into(),
        };
        let report = work(&context, history.as_mut(), task)?;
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
        .map_err(
            |error| if remembers_output { Error::NotRemembered(error.into()) } else { error },
        )?;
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

/// Settles what the keys are, now that the first input has shown, and readies the outputs for them.
fn begin_outputs<'a>(
    mut outputs: Outputs<'a>,
    first: &Dialect,
    writes_title: bool,
    spec: &Spec,
    options: &Options,
    spooling: &Spooling,
) -> Result<(Outputs<'a>, KeyKind, Option<Renderers>)> {
    let Dialect::Ids(first) = first else {
        outputs.main = first.begin(outputs.main)?;
        outputs.dropped = outputs.dropped.map(|sink| first.begin(sink)).transpose()?;
        return Ok((outputs, KeyKind::Text(spec.rules), None));
    };
    // A later `.npy` may turn out to hold any type.
    let later = spec.inputs[1..].iter().flat_map(|(reading, _)| {
        reading.format.int_type().map_or([IntType::I64, IntType::U64], |int| [int; 2])
    });
    let input_ints: Vec<_> = later.chain([first.int_type()]).collect();
    let int_of = |format: Format| format.int_type().unwrap_or(first.int_type());
    let domain = Domain::new(&input_ints, spec.output_format, int_of(spec.output_format));
    let appended_format =
        if let Some(Appends::Ids(format)) = spec.appends { format } else { spec.output_format };
    if let Some(narrow) = [spec.dropped_format, appended_format]
        .into_iter()
        .find(|&format| !domain.fits(int_of(format)))
    {
        return usage(format!(
            "{narrow}, the format of the file to append or drop to, cannot hold every ID that the output can; say --output-format {narrow}, or name a wider file"
        ));
    }
    let [main, dropped, appended] = [spec.output_format, spec.dropped_format, appended_format]
        .map(|format| IdWriter::new(format, first.int_type(), options.big_endian, domain.int));
    let title = match first {
        IdDialect::Text { title, .. } if writes_title => &title[..],
        _ => &[],
    };
    outputs.main = main.begin(outputs.main, title, spooling)?;
    outputs.dropped =
        outputs.dropped.map(|sink| dropped.begin(sink, title, spooling)).transpose()?;
    let [main, dropped, appended] = [main, dropped, appended].map(Renderer::Ids);
    Ok((
        outputs,
        KeyKind::Ids { domain, dotted: spec.format == Format::Ipv4 },
        Some(Renderers { main, dropped, appended }),
    ))
}

fn run_engine<'j, K: IntKey>(
    job: &'j Context<'j, '_>,
    history: Option<&mut History>,
) -> Result<&'static str> {
    match (job.plan.engine, job.key_kind, job.renderers().main, history) {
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
) -> Result<Report> {
    let is_narrow = matches!(job.key_kind, KeyKind::Ids { domain, .. } if domain.int.width == 4);
    let run = if is_narrow { run_engine::<u32> } else { run_engine::<u64> };
    let strategy = match task {
        Some(task) if is_narrow => task.work::<u32>(job),
        Some(task) => task.work::<u64>(job),
        None => run(job, history.as_deref_mut()),
    }?;
    let (spill_bytes, peak_temp_bytes) = (job.store.spilled_bytes(), job.store.peak_temp_bytes());
    let strategy =
        format!("{strategy}, {}", if spill_bytes > 0 { "spilled to disk" } else { "in memory" });
    let mut report = Report { spill_bytes, peak_temp_bytes, strategy, ..job.tally.report() };

    let Spec { format, output_format, .. } = job.spec;
    let conversion = (format != output_format).then(|| format!("written as {output_format}"));
    let facts: Vec<_> =
        [Some(format!("read as {format}")), job.leading_dialect().describe(), conversion]
            .into_iter()
            .flatten()
            .collect();
    report.notes.push(facts.join(", "));
    if let Some(History::Filter(filter)) = history.filter(|_| !job.spec.takes_every_record) {
        report.notes.push(format!(
            "about {:.0} new records are likely to have been dropped by mistake",
            filter.mistakes
        ));
    }
    if job.is_all_digits.load(Relaxed) && report.read >= MANY_NUMBERS {
        report.notes.push(
            "every line is a number: --format decimal is several times faster, and sorts by value"
                .into(),
        );
    }
    Ok(report)
}
