//! Decodes a chunk of any format into the kind of key that the job compares.
//!
//! A side file may be in another format than the inputs, so IDs can come from a field of records,
//! and text keys from a file of IDs.

use super::batch_builder::BatchBuilder;
use super::dialect::Dialect;
use super::error_sink::ErrorSink;
use super::ids::{Domain, IdDialect, IdReader, IdText};
use super::key_kind::KeyKind;
use super::name::Format;
use super::nulls::Nulls;
use crate::batch::{NullLine, Position};
use crate::error::option_name::OTHER_KEYS;
use crate::error::{Error, Result, quoted};
use crate::key::{IntKey, KeyRules};

#[derive(Clone, Copy, Debug)]
pub struct DecoderLimits {
    pub max_records: usize,
    /// Bytes for the keys of an ordinary chunk.
    pub key_bytes: usize,
    /// Bytes for the keys of a chunk that holds a long record.
    pub long_key_bytes: usize,
}

impl DecoderLimits {
    /// A decoder's memory for each record of a chunk of IDs.
    pub const BYTES_PER_ID: usize = 8;
    /// A decoder's memory for each record with a key: the record's span, the key's span and an ID.
    pub const BYTES_PER_RECORD: usize = 24;

    /// The bytes that one chunk's keys may take.
    pub fn max_key_bytes(&self, is_long: bool) -> usize {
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
    /// The chunk holds a long record.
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

/// One worker's buffers for decoding. `K` is as wide as the job's IDs, or `u64` in a job on text.
pub struct Decoder<K: IntKey> {
    kind: KeyKind,
    limits: DecoderLimits,
    ids: IdReader<K>,
    pub batch: BatchBuilder,
    /// In a job on IDs: the key fields of a side file of records, before they are parsed as IDs.
    fields: BatchBuilder,
}

impl<K: IntKey> Decoder<K> {
    pub fn new(kind: &KeyKind, limits: DecoderLimits) -> Result<Self> {
        let rules = match *kind {
            KeyKind::Text(rules) => rules,
            KeyKind::Ids { .. } => KeyRules::default(),
        };
        let field_rules = KeyRules {
            has_fields: true,
            ..rules
        };
        Ok(Self {
            kind: kind.clone(),
            limits,
            ids: IdReader::new(limits.max_records)?,
            batch: BatchBuilder::new(rules, limits.max_records)?,
            fields: BatchBuilder::new(field_rules, limits.max_records)?,
        })
    }

    /// Decodes a chunk into integer keys. Only for a job on IDs.
    pub fn ids<'a, 'c: 'a>(
        &'a mut self,
        dialect: &Dialect,
        options: DecodeOptions,
        errors: &mut ErrorSink<'c, '_>,
    ) -> Result<DecodedIds<'a, K>> {
        self.batch.null_lines.clear();
        let ids = read_ids(
            &mut self.ids,
            &mut self.fields,
            self.limits.max_key_bytes(options.is_long),
            &self.kind,
            dialect,
            &mut self.batch.null_lines,
            errors,
        )?;
        Ok(DecodedIds {
            ids,
            null_lines: &self.batch.null_lines,
            fields: &self.fields,
        })
    }

    /// Fills `self.batch` with a chunk's records and their keys as bytes.
    pub fn decode(
        &mut self,
        dialect: &Dialect,
        options: DecodeOptions,
        errors: &mut ErrorSink,
    ) -> Result<()> {
        let max_key_bytes = self.limits.max_key_bytes(options.is_long);
        let batch = &mut self.batch;
        batch.clear(
            options.wants_keys.then_some(max_key_bytes),
            options.keyless_position,
        )?;
        match (&self.kind, dialect) {
            (KeyKind::Ids { .. }, _) => {
                let keys = read_ids(
                    &mut self.ids,
                    &mut self.fields,
                    max_key_bytes,
                    &self.kind,
                    dialect,
                    &mut batch.null_lines,
                    errors,
                )?;
                let keys = keys.iter().map(|&key| key.into());
                if size_of::<K>() == 4 {
                    batch
                        .builder
                        .fixed(keys.map(|key| (key as u32).to_be_bytes()));
                } else {
                    batch.builder.fixed(keys.map(u64::to_be_bytes));
                }
                Ok(())
            }
            (KeyKind::Text(_), Dialect::Ids(dialect)) => {
                ids_as_text(&mut self.ids, dialect, batch, errors)
            }
            (KeyKind::Text(_), _) => dialect.parse(batch, errors),
        }
    }

    /// The batch that says which key fields the last chunk had.
    pub fn key_field_batch(&self) -> &BatchBuilder {
        match self.kind {
            KeyKind::Ids { .. } => &self.fields,
            KeyKind::Text(_) => &self.batch,
        }
    }

    /// Frees the memory that a long record has taken.
    pub fn release(&mut self) {
        self.batch.release();
        self.fields.release();
    }
}

/// The IDs of a chunk. A side file of records has them in a field, which is read into `fields`.
fn read_ids<'a, 'c: 'a, K: IntKey>(
    reader: &'a mut IdReader<K>,
    fields: &mut BatchBuilder,
    max_key_bytes: usize,
    kind: &KeyKind,
    dialect: &Dialect,
    null_lines: &mut Vec<NullLine>,
    errors: &mut ErrorSink<'c, '_>,
) -> Result<&'a [K]> {
    let KeyKind::Ids { domain, dotted } = kind else {
        unreachable!("a job on text has no domain of IDs")
    };
    if let Dialect::Ids(dialect) = dialect {
        return reader.read(domain, dialect, null_lines, errors);
    }
    fields.clear(Some(max_key_bytes), None)?;
    dialect.parse(fields, errors)?;
    let bytes = errors.bytes;
    let id_text = IdText {
        dotted: *dotted,
        delimiter: b'\n',
        nulls: Nulls::none(),
    };
    let keyed = fields.keys(bytes).iter().zip(fields.records(bytes).iter());
    let values = keyed
        .filter_map(|(key, record)| key.zip(record))
        .map(|(key, record)| {
            let at = record.as_ptr().addr() - bytes.as_ptr().addr();
            let Some(value) = id_text.value(key.trim_ascii()) else {
                let key = quoted(key);
                let problem =
                    format!("the key {key} is not an ID; name the field of IDs with {OTHER_KEYS}");
                return Err(Error::malformed(errors.place_of(at), problem));
            };
            Ok((value, at))
        });
    reader.collect(domain, values, errors)
}

/// Turns each ID of a side file into a text key: its decimal digits. `K` is `u64`.
fn ids_as_text<K: IntKey>(
    reader: &mut IdReader<K>,
    dialect: &IdDialect,
    batch: &mut BatchBuilder,
    errors: &mut ErrorSink,
) -> Result<()> {
    let domain = Domain::new(dialect.values(), Format::Lines);
    let mut buffer = itoa::Buffer::new();
    for &key in reader.read(&domain, dialect, &mut Vec::new(), errors)? {
        let value = domain.value_of(key.into());
        let digits = if value < 0 {
            buffer.format(value as i64)
        } else {
            buffer.format(value as u64)
        };
        let added = batch.builder.field(digits.as_bytes());
        batch.end_record(0..0, added, false, errors)?;
    }
    Ok(())
}
