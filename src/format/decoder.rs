//! Any chunk to the kind of key that a job compares, whatever format a side file has.

use super::batch_builder::BatchBuilder;
use super::dialect::Dialect;
use super::domain::Domain;
use super::error_sink::ErrorSink;
use super::id_reader::{IdDialect, IdReader};
use super::id_text::IdText;
use super::nulls::Nulls;
use crate::batch::{NullLine, Position};
use crate::error::{Result, quoted};
use crate::key::IntKey;
use crate::key::KeyRules;

/// What a job's keys are.
#[derive(Clone, Debug)]
pub enum KeyKind {
    /// `dotted` says how a side file of records spells them.
    Ids {
        domain: Domain,
        dotted: bool,
    },
    Text(KeyRules),
}

impl KeyKind {
    /// What the sorter is to compare, if that is not the key itself.
    #[inline(always)]
    pub fn sort_key(&self, key: &[u8]) -> Option<[u8; 9]> {
        match self {
            Self::Ids { domain, .. } if domain.is_ambiguous() => Some(domain.sort_key(key)),
            _ => None,
        }
    }

    /// For a job on IDs.
    pub fn domain(&self) -> &Domain {
        match self {
            Self::Ids { domain, .. } => domain,
            Self::Text(_) => unreachable!("a job on text has no domain of IDs"),
        }
    }

    pub fn has_32_bit_ids(&self) -> bool {
        matches!(self, Self::Ids { domain, .. } if domain.int.width == 4)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct DecoderLimits {
    pub max_records: usize,
    /// For the keys of a chunk that is not long, and of one that is.
    pub key_bytes: usize,
    pub long_key_bytes: usize,
}

impl DecoderLimits {
    /// A decoder's memory for each record of a chunk of IDs.
    pub const BYTES_PER_ID: usize = 8;
    /// The same for a record with a key: its span, its key's span and an ID.
    pub const BYTES_PER_RECORD: usize = 24;

    pub fn key_room(&self, is_long: bool) -> usize {
        if is_long {
            self.long_key_bytes
        } else {
            self.key_bytes
        }
    }
}

/// How one chunk is to be decoded.
#[derive(Clone, Copy)]
pub struct DecodeOptions {
    pub is_long: bool,
    pub wants_keys: bool,
    /// The position of the chunk's first record, if keyless records are to be kept.
    pub keyless_position: Option<Position>,
}

pub struct DecodedIds<'a, K> {
    pub ids: &'a [K],
    pub null_lines: &'a [NullLine],
    /// Says which key fields the records had, if the chunk is from a side file of records.
    pub fields: &'a BatchBuilder,
}

/// One worker's buffers for decoding. `K` is as wide as the job's IDs, or `u64`.
pub struct Decoder<K: IntKey> {
    kind: KeyKind,
    limits: DecoderLimits,
    ids: IdReader<K>,
    pub batch: BatchBuilder,
    /// For a side file of records beside IDs.
    fields: BatchBuilder,
}

impl<K: IntKey> Decoder<K> {
    pub fn new(kind: &KeyKind, limits: DecoderLimits) -> Result<Self> {
        let rules = if let KeyKind::Text(rules) = *kind {
            rules
        } else {
            KeyRules::default()
        };
        Ok(Self {
            kind: kind.clone(),
            limits,
            ids: IdReader::new(limits.max_records)?,
            batch: BatchBuilder::new(rules, limits.max_records)?,
            fields: BatchBuilder::new(
                KeyRules {
                    has_fields: true,
                    ..rules
                },
                limits.max_records,
            )?,
        })
    }

    /// For a job on IDs.
    pub fn ids<'a, 'c: 'a>(
        &'a mut self,
        dialect: &Dialect,
        purpose: DecodeOptions,
        errors: &mut ErrorSink<'c, '_>,
    ) -> Result<DecodedIds<'a, K>> {
        let room = self.limits.key_room(purpose.is_long);
        let Self {
            kind,
            ids,
            batch,
            fields,
            ..
        } = self;
        batch.null_lines.clear();
        let ids = read_ids(
            ids,
            fields,
            room,
            kind,
            dialect,
            &mut batch.null_lines,
            errors,
        )?;
        Ok(DecodedIds {
            ids,
            null_lines: &batch.null_lines,
            fields,
        })
    }

    /// Fills `batch` with a chunk's records and their keys as bytes.
    pub fn decode(
        &mut self,
        dialect: &Dialect,
        purpose: DecodeOptions,
        errors: &mut ErrorSink,
    ) -> Result<()> {
        let room = self.limits.key_room(purpose.is_long);
        let Self {
            kind,
            ids,
            batch,
            fields,
            ..
        } = self;
        batch.clear(purpose.wants_keys.then_some(room), purpose.keyless_position)?;
        match (&*kind, dialect) {
            (KeyKind::Ids { .. }, _) => {
                let keys = read_ids(
                    ids,
                    fields,
                    room,
                    kind,
                    dialect,
                    &mut batch.null_lines,
                    errors,
                )?;
                let keys = keys.iter().map(|&key| key.into());
                match size_of::<K>() {
                    4 => batch
                        .builder
                        .fixed(keys.map(|key| (key as u32).to_be_bytes())),
                    _ => batch.builder.fixed(keys.map(u64::to_be_bytes)),
                }
                Ok(())
            }
            (KeyKind::Text(_), Dialect::Ids(dialect)) => ids_as_text(ids, dialect, batch, errors),
            (KeyKind::Text(_), _) => dialect.parse(batch, errors),
        }
    }

    /// The batch that says which key fields the last chunk had.
    pub fn fields_seen(&self) -> &BatchBuilder {
        if matches!(self.kind, KeyKind::Ids { .. }) {
            &self.fields
        } else {
            &self.batch
        }
    }

    /// Gives back what a long record has made resident.
    pub fn release(&mut self) {
        self.batch.release();
        self.fields.release();
    }
}

/// The IDs of a chunk. A side file of records has them in a field, which is read into `fields`.
fn read_ids<'a, 'c: 'a, K: IntKey>(
    ids: &'a mut IdReader<K>,
    fields: &mut BatchBuilder,
    room: usize,
    kind: &KeyKind,
    dialect: &Dialect,
    null_lines: &mut Vec<NullLine>,
    errors: &mut ErrorSink<'c, '_>,
) -> Result<&'a [K]> {
    let KeyKind::Ids { domain, dotted } = kind else {
        unreachable!("a job on text has no domain of IDs")
    };
    if let Dialect::Ids(dialect) = dialect {
        return ids.read(domain, dialect, null_lines, errors);
    }
    fields.clear(Some(room), None)?;
    dialect.parse(fields, errors)?;
    let (bytes, errors) = (errors.bytes, &*errors);
    let text = IdText {
        dotted: *dotted,
        delimiter: b'\n',
        nulls: Nulls::none(),
    };
    let keyed = fields.keys(bytes).iter().zip(fields.records(bytes).iter());
    let values = keyed
        .filter_map(|(key, record)| key.zip(record))
        .map(|(key, record)| {
            let at = record.as_ptr().addr() - bytes.as_ptr().addr();
            let problem = || {
                format!(
                    "the key {} is not an ID; name the field of IDs with --other-key",
                    quoted(key)
                )
            };
            let value = text
                .value(key.trim_ascii())
                .ok_or_else(|| errors.error(at, problem()))?;
            Ok((value, at))
        });
    ids.collect(domain, values, errors)
}

/// Makes each ID of a side file the key that its digits are. `K` is `u64`.
fn ids_as_text<K: IntKey>(
    ids: &mut IdReader<K>,
    dialect: &IdDialect,
    batch: &mut BatchBuilder,
    errors: &mut ErrorSink,
) -> Result<()> {
    let domain = Domain::new(dialect.values(), super::Format::Lines);
    let mut digits = itoa::Buffer::new();
    for &key in ids.read(&domain, dialect, &mut Vec::new(), errors)? {
        let field = match domain.value_of(key.into()) {
            negative @ ..0 => batch
                .builder
                .field(digits.format(negative as i64).as_bytes()),
            value => batch.builder.field(digits.format(value as u64).as_bytes()),
        };
        batch.end_record(0..0, field, false, errors)?;
    }
    Ok(())
}
