//! The format of each output, by its name and the options.

use std::path::Path;

use crate::error::option_name::FORMAT;
use crate::error::{Result, display_path, usage};
use crate::format::{Format, check_writable_name};
use crate::io::input::Input;
use crate::io::output::Output;
use crate::plan::job::Job;
use crate::plan::naming::{extension, id_format_by_name, named_format};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OutputSpec {
    pub format: Format,
    /// The output's name or an option asks for the format. Otherwise it is the inputs' format.
    pub is_explicit: bool,
}

impl Job<'_> {
    /// The format that the output will have, as far as the options and the names of the files say.
    pub fn output_format(&self) -> Format {
        let input_format = named_format(&self.options, first_input_path(self));
        OutputSpec::of_main(self, input_format.unwrap_or(Format::Lines)).format
    }
}

impl OutputSpec {
    pub(super) fn of_main(job: &Job, input_format: Format) -> Self {
        let named = format_by_name(job, job.output.path(), input_format);
        Self::new(job.options.output_format.or(named), input_format)
    }

    pub(super) fn of_dropped(job: &Job, input_format: Format) -> Self {
        let path = job.dropped.as_ref().and_then(Output::path);
        match format_by_name(job, path, input_format) {
            None if input_format.holds_ids() => Self::of_main(job, input_format),
            named => Self::new(named, input_format),
        }
    }

    fn new(explicit: Option<Format>, input_format: Format) -> Self {
        Self {
            format: explicit.unwrap_or(input_format),
            is_explicit: explicit.is_some(),
        }
    }

    /// Refuses a file name that promises another format.
    pub(super) fn check_name(self, job: &Job, path: &Path) -> Result<()> {
        let format = self.format;
        check_writable_name(path, format)?;
        let own_extension = extension(Some(path));
        let named = match Format::of_extension(&own_extension) {
            Some(named) if named != format && own_extension != "bin" => named,
            _ => return Ok(()),
        };
        let is_column_of_ids = format.holds_ids() && format.is_text() && named.is_table();
        let is_named_like_input = own_extension == extension(first_input_path(job))
            && !(format.holds_ids() && named.holds_ids());
        let is_lines_of_text = format == Format::Lines && named.is_text();
        if is_column_of_ids || is_named_like_input || is_lines_of_text {
            return Ok(());
        }
        let advice = if format == Format::Lines && job.options.keys.is_empty() {
            format!(", or say {} if each line is an ID", FORMAT.set("decimal"))
        } else {
            String::new()
        };
        usage(format!(
            "{} would be {format}, which cannot become {named}; name it .{}{advice}",
            display_path(path),
            format.extension()
        ))
    }
}

fn first_input_path<'j>(job: &'j Job) -> Option<&'j Path> {
    job.inputs.first().and_then(Input::path)
}

/// The format that an output's name asks for, if the inputs can be converted to it.
fn format_by_name(job: &Job, path: Option<&Path>, input_format: Format) -> Option<Format> {
    if input_format.holds_ids() {
        id_format_by_name(path, input_format)
    } else if extension(path) == extension(first_input_path(job)) {
        // The `format` option may have given this extension another meaning.
        None
    } else {
        Format::of_extension(&extension(path)).filter(|&named| input_format.converts_to(named))
    }
}
