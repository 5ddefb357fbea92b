//! What each of a job's files is: its compression and its format.
//!
//! The options decide first, then the extension, and the contents where a named key needs a format
//! with names. The compression of text is always known by its first bytes.

use std::path::Path;

use crate::error::Result;
use crate::exec::Progress;
use crate::format::Format;
use crate::format::table::{SEPARATORS, Syntax, key_names, loose_name};
use crate::io::input::{Input, InputProbe, Text};
use crate::plan::facts::SniffedFormats;
use crate::plan::job::Job;
use crate::plan::naming::{encoding, extension, named_format};

pub struct Files {
    pub inputs: Vec<Identified>,
    /// The file to append to, those to except, then those to intersect.
    pub sides: Vec<Identified>,
}

pub struct Identified {
    /// The format that its contents suggest, if it has none by name.
    sniffed: Option<Format>,
    pub probe: InputProbe,
}

impl Files {
    pub fn formats(&self) -> SniffedFormats {
        let formats = |files: &[Identified]| files.iter().map(|file| file.sniffed).collect();
        SniffedFormats {
            inputs: formats(&self.inputs),
            sides: formats(&self.sides),
        }
    }
}

/// Of the pipes, this waits only for the first input, and only if its format depends on that.
pub fn identify(job: &mut Job) -> Result<Files> {
    let Job {
        inputs,
        except,
        intersect,
        append_to,
        options,
        progress,
        ..
    } = job;
    let (names, other_names) = (key_names(&options.keys), key_names(&options.other_keys));
    let sniffer = |encoding_name, is_side| {
        let text = Text {
            encoding: encoding(encoding_name)?,
            raw: options.raw,
            is_side,
        };
        Ok::<_, crate::Error>(Sniffer {
            text,
            max_memory: options.mem.0 as usize / 2,
            progress,
        })
    };
    let mut files = Files {
        inputs: Vec::new(),
        sides: Vec::new(),
    };

    let sniff = sniffer(options.encoding.as_ref(), false)?;
    let needs_names = !names.is_empty() && !options.zero_terminated;
    for (index, input) in inputs.iter_mut().enumerate() {
        let mut probe = InputProbe::new(input)?;
        let is_unknown = needs_names && named_format(options, input.path()).is_none();
        let can_look = index == 0 || probe.len.is_some();
        let line = if is_unknown && can_look {
            sniff.first_line(&mut probe, input)?
        } else {
            Vec::new()
        };
        files.inputs.push(Identified {
            sniffed: format_of_line(&line),
            probe,
        });
    }
    // A later pipe or an empty file is like the others.
    let known =
        |(input, file): (&Input, &Identified)| named_format(options, input.path()).or(file.sniffed);
    let usual = inputs
        .iter()
        .zip(&files.inputs)
        .find_map(known)
        .filter(|format| format.is_table() || format.is_json());
    for (input, file) in inputs.iter().zip(&mut files.inputs) {
        if needs_names && named_format(options, input.path()).is_none() {
            file.sniffed = file.sniffed.or(usual).or(Some(Format::Csv));
        }
    }

    let sniff = sniffer(options.other_encoding.as_ref(), true)?;
    let mut list = append_to.as_ref().map(|path| Input::Path(path.clone()));
    if list
        .take_if(|list| !list.path().is_some_and(Path::exists))
        .is_some()
    {
        files.sides.push(Identified {
            sniffed: None,
            probe: InputProbe::of_empty_file(),
        });
    }
    for input in list.iter_mut().chain(except).chain(intersect) {
        let mut probe = InputProbe::new(input)?;
        let is_txt = options.other_format.is_none()
            && extension(input.path()) == "txt"
            && probe.len.is_some();
        let has_names =
            !other_names.is_empty() || (options.other_keys.is_empty() && !names.is_empty());
        let line = if is_txt && has_names {
            sniff.first_line(&mut probe, input)?
        } else {
            Vec::new()
        };
        let sniffed = match format_of_line(&line) {
            format if is_txt && !other_names.is_empty() => format.or(Some(Format::Csv)),
            format => format.filter(|&format| names_the_keys(&line, format, &names)),
        };
        files.sides.push(Identified { sniffed, probe });
    }
    Ok(files)
}

struct Sniffer<'p> {
    text: Text,
    max_memory: usize,
    progress: &'p Progress,
}

impl Sniffer<'_> {
    fn first_line(&self, probe: &mut InputProbe, input: &mut Input) -> Result<Vec<u8>> {
        probe.first_line(input, self.text, self.max_memory, self.progress)
    }
}

/// Of a text whose records have named fields.
fn format_of_line(line: &[u8]) -> Option<Format> {
    Some(match line.split_first()? {
        (b'{', _) => Format::Jsonl,
        (b'[', rest) if matches!(rest.trim_ascii_start(), [] | [b'{' | b']', ..]) => Format::Json,
        _ => Format::Csv,
    })
}

/// Whether the first line of a `.txt` is a header or a JSON record with these fields, and so no key.
fn names_the_keys(line: &[u8], format: Format, names: &[&str]) -> bool {
    if format.is_json() {
        let has_member = |name: &&str| {
            let member = format!("\"{}\"", name.split('.').next().unwrap_or(name));
            memchr::memmem::find(line, member.as_bytes()).is_some()
        };
        return names.iter().all(has_member);
    }
    SEPARATORS.into_iter().map(Syntax::rfc_4180).any(|syntax| {
        let columns: Vec<_> = syntax
            .fields(line.trim_ascii_end())
            .map(|field| loose_name(&syntax.decoded(field)))
            .collect();
        columns.len() > 1
            && names
                .iter()
                .all(|name| columns.contains(&loose_name(name.as_bytes())))
    })
}
