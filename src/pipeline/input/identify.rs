//! Finds the format of each of a job's files.
//!
//! The options decide first, and then the extension. If neither does and a key field has a name,
//! the format must be one with named fields, and the file's first line is *sniffed* to see which.

use crate::error::Result;
use crate::exec::Progress;
use crate::format::Format;
use crate::format::table::{SEPARATORS, Syntax, key_names, loose_name};
use crate::io::input::{Input, InputProbe, TextDecoding};
use crate::plan::facts::SniffedFormats;
use crate::plan::job::Job;
use crate::plan::naming::{encoding, extension, named_format};
use crate::plan::options::Options;

pub struct IdentifiedFiles {
    pub inputs: Vec<IdentifiedFile>,
    /// The file to append to, then the files to except, then the files to intersect.
    pub side_files: Vec<IdentifiedFile>,
}

pub struct IdentifiedFile {
    /// The format that the contents suggest, if the name gives none.
    sniffed: Option<Format>,
    pub probe: InputProbe,
}

impl IdentifiedFiles {
    pub fn formats(&self) -> SniffedFormats {
        let formats = |files: &[IdentifiedFile]| files.iter().map(|file| file.sniffed).collect();
        SniffedFormats {
            inputs: formats(&self.inputs),
            side_files: formats(&self.side_files),
        }
    }
}

/// Waits for a pipe only if it is the first input and must be sniffed.
pub fn identify(job: &mut Job) -> Result<IdentifiedFiles> {
    let sniffer = Sniffer::new(&job.options, &job.progress, false)?;
    let inputs = sniffer.identify_inputs(&mut job.inputs)?;

    let sniffer = Sniffer::new(&job.options, &job.progress, true)?;
    let mut side_files = Vec::new();
    if let Some(path) = &job.append_to {
        side_files.push(if path.exists() {
            sniffer.identify_side_file(&mut Input::Path(path.clone()))?
        } else {
            IdentifiedFile {
                sniffed: None,
                probe: InputProbe::of_empty_file(),
            }
        });
    }
    for input in job.except.iter_mut().chain(&mut job.intersect) {
        side_files.push(sniffer.identify_side_file(input)?);
    }
    Ok(IdentifiedFiles { inputs, side_files })
}

struct Sniffer<'j> {
    options: &'j Options,
    progress: &'j Progress,
    text: TextDecoding,
}

impl<'j> Sniffer<'j> {
    fn new(options: &'j Options, progress: &'j Progress, is_side: bool) -> Result<Self> {
        let encoding_name = if is_side {
            &options.other_encoding
        } else {
            &options.encoding
        };
        let text = TextDecoding {
            encoding: encoding(encoding_name.as_deref())?,
            raw: options.raw,
            is_side,
        };
        Ok(Self {
            options,
            progress,
            text,
        })
    }

    fn identify_inputs(&self, inputs: &mut [Input]) -> Result<Vec<IdentifiedFile>> {
        let options = self.options;
        let needs_named_fields = !key_names(&options.keys).is_empty() && !options.zero_terminated;
        let needs_sniffing =
            |input: &Input| needs_named_fields && named_format(options, input.path()).is_none();

        let mut files = Vec::new();
        for (index, input) in inputs.iter_mut().enumerate() {
            let mut probe = InputProbe::new(input)?;
            // A later pipe may have no data until the first input has been read.
            let can_read_now = index == 0 || probe.len.is_some();
            let sniffed = if needs_sniffing(input) && can_read_now {
                format_of_line(&self.first_line(&mut probe, input)?)
            } else {
                None
            };
            files.push(IdentifiedFile { sniffed, probe });
        }

        // A later pipe or an empty file is taken to be like the first input of a known format.
        let fallback = inputs
            .iter()
            .zip(&files)
            .find_map(|(input, file)| named_format(options, input.path()).or(file.sniffed))
            .filter(|format| format.is_table() || format.is_json())
            .unwrap_or(Format::Csv);
        for (input, file) in inputs.iter().zip(&mut files) {
            if needs_sniffing(input) {
                file.sniffed.get_or_insert(fallback);
            }
        }
        Ok(files)
    }

    /// A `.txt` file is a list of keys, unless it has the named fields of the key.
    fn identify_side_file(&self, input: &mut Input) -> Result<IdentifiedFile> {
        let options = self.options;
        let mut probe = InputProbe::new(input)?;
        let is_txt_file = options.other_format.is_none()
            && extension(input.path()) == "txt"
            && probe.len.is_some();
        let names = key_names(&options.keys);
        let sniffed = if is_txt_file && !key_names(&options.other_keys).is_empty() {
            format_of_line(&self.first_line(&mut probe, input)?).or(Some(Format::Csv))
        } else if is_txt_file && options.other_keys.is_empty() && !names.is_empty() {
            let line = self.first_line(&mut probe, input)?;
            format_of_line(&line).filter(|&format| line_has_fields(&line, format, &names))
        } else {
            None
        };
        Ok(IdentifiedFile { sniffed, probe })
    }

    fn first_line(&self, probe: &mut InputProbe, input: &mut Input) -> Result<Vec<u8>> {
        let max_memory = self.options.mem.0 as usize / 2;
        probe.first_line(input, self.text, max_memory, self.progress)
    }
}

/// The format of a text that starts with `line`, given that its records have named fields.
fn format_of_line(line: &[u8]) -> Option<Format> {
    Some(match line.split_first()? {
        (b'{', _) => Format::Jsonl,
        (b'[', rest) if matches!(rest.trim_ascii_start(), [] | [b'{' | b']', ..]) => Format::Json,
        _ => Format::Csv,
    })
}

/// Whether `line` is a header or a JSON record that has all the fields in `names`.
fn line_has_fields(line: &[u8], format: Format, names: &[&str]) -> bool {
    if format.is_json() {
        return names.iter().all(|name| {
            let member = format!("\"{}\"", name.split('.').next().unwrap_or(name));
            memchr::memmem::find(line, member.as_bytes()).is_some()
        });
    }
    SEPARATORS.into_iter().map(Syntax::rfc_4180).any(|syntax| {
        let columns: Vec<_> = syntax
            .fields(line.trim_ascii_end())
            .map(|field| loose_name(&syntax.decoded(field)))
            .collect();
        let is_column = |name: &&str| columns.contains(&loose_name(name.as_bytes()));
        columns.len() > 1 && names.iter().all(is_column)
    })
}
