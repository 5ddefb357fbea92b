//! The inputs of a job, or its side files, and how their records become keys.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::counters::RecordCounters;
use super::field_check::FieldCheck;
use super::header_check::HeaderCheck;
use super::hints::FormatHints;
use crate::engine::group::Side;
use crate::error::Result;
use crate::format::{DecoderLimits, Dialect, KeyKind};
use crate::io::input::Source;
use crate::io::output::Sink;
use crate::plan::spec::{FileSpec, Spec};
use crate::state::seen::Masks;

/// What the inputs and the side files of a job have in common.
#[derive(Clone, Copy)]
pub struct Decoding<'j> {
    pub spec: &'j Spec,
    pub key_kind: &'j KeyKind,
    pub limits: DecoderLimits,
    pub counters: &'j RecordCounters,
}

/// Either all the inputs of a job, or all its side files.
pub struct InputSet<'j, 'a> {
    pub chunks: &'j Source<'j, Dialect>,
    pub decoding: Decoding<'j>,
    pub(super) files: &'j [FileSpec],
    pub(super) field_check: Option<Mutex<FieldCheck>>,
    /// Side files have none, since a malformed record could be the one that was to match.
    pub(super) rejects: Option<&'j Sink<'a>>,
    /// Only for side files.
    pub(super) header_check: Option<HeaderCheck<'j>>,
    /// Only for inputs.
    pub hints: Option<FormatHints>,
    pub(super) changed_field: Option<ChangedField<'j>>,
}

/// The field whose changes make a remembered key new. Its digest is each record's payload.
pub struct ChangedField<'j> {
    pub name: &'j String,
    /// For each input, once it is open: the dialect that reads only this field.
    pub dialects: &'j [OnceLock<Dialect>],
    pub masks: &'j Masks,
    pub field_check: Option<Mutex<FieldCheck>>,
}

impl<'j, 'a> InputSet<'j, 'a> {
    /// `leading` is the dialect of the first input with records.
    pub fn of_inputs(
        source: &'j Source<'j, Dialect>,
        decoding: Decoding<'j>,
        leading: &Dialect,
        rejects: Option<&'j Sink<'a>>,
        changed_field_dialects: &'j [OnceLock<Dialect>],
        masks: &'j Masks,
    ) -> Self {
        let spec = decoding.spec;
        let field_check = || {
            spec.keyless
                .is_none()
                .then(|| Mutex::new(FieldCheck::for_inputs()))
        };
        let changed_field = spec.changed_field.as_ref().map(|field| ChangedField {
            name: &field.name,
            dialects: changed_field_dialects,
            masks,
            field_check: field_check(),
        });
        Self {
            chunks: source,
            decoding,
            files: &spec.inputs,
            field_check: field_check().filter(|_| has_key_fields(&spec.inputs)),
            rejects,
            header_check: None,
            hints: Some(FormatHints::new(spec.format, leading)),
            changed_field,
        }
    }

    pub fn of_side_files(
        source: &'j Source<'j, Dialect>,
        decoding: Decoding<'j>,
        leading: &'j Dialect,
    ) -> Result<Self> {
        let spec = decoding.spec;
        let field_check = FieldCheck::for_side_files(spec.keyless.is_some());
        Ok(Self {
            chunks: source,
            decoding,
            files: &spec.side_files,
            field_check: has_key_fields(&spec.side_files).then(|| Mutex::new(field_check)),
            rejects: None,
            header_check: HeaderCheck::new(leading, spec.rules)?,
            hints: None,
            changed_field: None,
        })
    }

    pub fn side(&self, input: usize) -> Side {
        self.files[input].side
    }

    /// Whether these are the inputs, and not the side files.
    pub fn is_main(&self) -> bool {
        self.side(0) == Side::Main
    }
}

fn has_key_fields(files: &[FileSpec]) -> bool {
    files.iter().any(|file| !file.options.keys.is_empty())
}
