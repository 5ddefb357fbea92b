//! Any chunk to the kind of key that a job compares, whatever format a side file has.

use super::batch::Batch;
use super::complaints::Complaints;
use super::dialect::Dialect;
use super::digits::Printer;
use super::id_reader::{Domain, IdReader};
use super::id_text::IdText;
use crate::error::{Result, quoted};
use crate::key::IntKey;
use crate::key::Rules;

/// What a job's keys are.
#[derive(Clone, Copy, Debug)]
pub enum KeyKind {
    /// `dotted` says how a side file of records spells them.
    Ids {
        domain: Domain,
        dotted: bool,
    },
    Text(Rules),
}

#[derive(Clone, Copy, Debug)]
pub struct DecoderLimits {
    pub most_records: usize,
    /// For the keys of a chunk that is not long, and of one that is.
    pub key_bytes: usize,
    pub long_key_bytes: usize,
}

/// How one chunk is to be decoded.
#[derive(Clone, Copy)]
pub struct Purpose {
    pub is_main: bool,
    pub is_long: bool,
    pub wants_keys: bool,
    pub keeps_keyless: bool,
}

/// One worker's buffers for decoding. `K` is as wide as the job's IDs, or `u64`.
pub struct Decoder<K: IntKey> {
    kind: KeyKind,
    limits: DecoderLimits,
    ids: IdReader<K>,
    pub batch: Batch,
    /// For a side file of records beside IDs.
    fields: Batch,
}

impl<K: IntKey> Decoder<K> {
    pub fn new(kind: KeyKind, limits: DecoderLimits) -> Result<Self> {
        let rules = if let KeyKind::Text(rules) = kind { rules } else { Rules::default() };
        let batch = |rules| Batch::new(rules, limits.most_records);
        let fields = batch(Rules { has_fields: true, ..rules })?;
        Ok(Self {
            kind,
            limits,
            ids: IdReader::new(limits.most_records)?,
            batch: batch(rules)?,
            fields,
        })
    }

    /// A chunk's IDs, for a job on IDs in `domain`.
    pub fn ids<'a, 'c: 'a>(
        &'a mut self,
        dialect: &Dialect,
        purpose: Purpose,
        complaints: &mut Complaints<'c, '_>,
    ) -> Result<&'a [K]> {
        let room = self.key_room(purpose);
        Self::read_ids(
            &mut self.ids,
            &mut self.fields,
            room,
            self.kind,
            dialect,
            purpose,
            complaints,
        )
    }

    fn read_ids<'a, 'c: 'a>(
        ids: &'a mut IdReader<K>,
        fields: &mut Batch,
        room: usize,
        kind: KeyKind,
        dialect: &Dialect,
        purpose: Purpose,
        complaints: &mut Complaints<'c, '_>,
    ) -> Result<&'a [K]> {
        let (domain, dotted) = match (kind, dialect) {
            (KeyKind::Ids { domain, dotted }, _) => (domain, dotted),
            (KeyKind::Text(_), Dialect::Ids(dialect)) => (Domain::of(dialect.int_type()), false),
            (KeyKind::Text(_), _) => unreachable!("a job on text reads IDs only from ID formats"),
        };
        if let Dialect::Ids(dialect) = dialect {
            return ids.read(domain, dialect, complaints, !purpose.is_main);
        }
        fields.clear(Some(room), false)?;
        dialect.parse(fields, complaints)?;
        let (bytes, text) = (complaints.bytes, IdText { dotted, delimiter: b'\n' });
        let values = fields.keys(bytes).iter().zip(fields.records(bytes).iter()).filter_map(
            |(key, record)| {
                let (key, at) = (key?, record?.as_ptr().addr() - bytes.as_ptr().addr());
                let signed =
                    || str::from_utf8(key).ok()?.trim().parse::<i64>().ok().filter(|_| !dotted);
                let value = text
                    .value(key.trim_ascii())
                    .map(i128::from)
                    .or_else(|| signed().map(i128::from));
                Some(value.ok_or_else(|| {
                    complaints.error(
                        at,
                        format!(
                            "the key {} is not an ID; name the field of IDs with --other-key",
                            quoted(key)
                        ),
                    )
                }))
            },
        );
        ids.collect(domain, values)
    }

    /// Fills `batch` with a chunk's records and their keys as bytes.
    pub fn decode(
        &mut self,
        dialect: &Dialect,
        purpose: Purpose,
        complaints: &mut Complaints,
    ) -> Result<()> {
        let room = self.key_room(purpose);
        let Self { kind, ids, batch, fields, .. } = self;
        batch
            .clear(purpose.wants_keys.then_some(room), purpose.keeps_keyless && purpose.is_main)?;
        match (*kind, dialect) {
            (KeyKind::Ids { .. }, _) => {
                let keys = Self::read_ids(ids, fields, room, *kind, dialect, purpose, complaints)?
                    .iter()
                    .map(|&key| key.into());
                match size_of::<K>() {
                    4 => batch.builder.fixed(keys.map(|key| (key as u32).to_be_bytes())),
                    _ => batch.builder.fixed(keys.map(u64::to_be_bytes)),
                }
            }
            (KeyKind::Text(_), Dialect::Ids(id_dialect)) => {
                let (int, mut printer, mut text) =
                    (id_dialect.int_type(), Printer::default(), [0; _]);
                for &key in Self::read_ids(ids, fields, room, *kind, dialect, purpose, complaints)?
                {
                    let value = i128::from(key.into()) - i128::from(int.bias());
                    let len = printer.print(value.unsigned_abs() as u64, &mut text) - 1;
                    let sign = if value < 0 { &b"-"[..] } else { b"" };
                    let field = batch
                        .builder
                        .decoded_field(len + 1, |key| key.extend(sign.iter().chain(&text[..len])));
                    batch.end_record(0..0, field, false, complaints)?;
                }
            }
            (KeyKind::Text(_), _) => dialect.parse(batch, complaints)?,
        }
        Ok(())
    }

    /// The batch that says which key fields the last chunk had.
    pub fn fields_seen(&self) -> &Batch {
        if matches!(self.kind, KeyKind::Ids { .. }) { &self.fields } else { &self.batch }
    }

    /// Gives back what a long record has made resident.
    pub fn release(&mut self) {
        self.batch.release();
        self.fields.release();
    }

    fn key_room(&self, purpose: Purpose) -> usize {
        if purpose.is_long { self.limits.long_key_bytes } else { self.limits.key_bytes }
    }
}
