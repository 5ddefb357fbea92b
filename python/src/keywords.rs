//! Reads the keyword arguments of a call.
//!
//! Call `take` or `take_flag` for each keyword that needs a conversion of its own, and then
//! `into_options`, which gives each remaining keyword to the field of [`Options`] with its name.

use std::fmt;

use extdedup::Options;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde::de::value::MapDeserializer;
use serde::de::{self, Deserialize, Deserializer, Error as _, IntoDeserializer, Visitor};

use crate::convert::texts;
use crate::option_names::field_of;

/// The keywords that have not been taken yet. A keyword that is `None` counts as absent.
pub struct Keywords<'py> {
    py: Python<'py>,
    remaining: Vec<(String, Bound<'py, PyAny>)>,
}

impl<'py> Keywords<'py> {
    pub fn new(keywords: &Bound<'py, PyDict>) -> PyResult<Self> {
        let mut remaining = Vec::new();
        for (name, value) in keywords {
            if !value.is_none() {
                remaining.push((name.extract()?, value));
            }
        }
        Ok(Self {
            py: keywords.py(),
            remaining,
        })
    }

    pub fn take<T>(
        &mut self,
        name: &str,
        convert: impl FnOnce(&Bound<'py, PyAny>) -> PyResult<T>,
    ) -> PyResult<Option<T>> {
        let Some(index) = self.remaining.iter().position(|(given, _)| given == name) else {
            return Ok(None);
        };
        let (_, value) = self.remaining.remove(index);
        let converted = convert(&value).map_err(|error| with_note(self.py, error, name))?;
        Ok(Some(converted))
    }

    pub fn take_flag(&mut self, name: &str) -> PyResult<bool> {
        Ok(self.take(name, |value| value.extract())? == Some(true))
    }

    pub fn into_options(self) -> PyResult<Options> {
        let mut fields = Vec::new();
        for (name, value) in &self.remaining {
            let field = field_of(name).ok_or_else(|| KeywordError::unknown_field(name, &[]).0)?;
            fields.push((name, field, KeywordValue(value)));
        }
        // Serde reads one entry at a time, so an error is about the last entry that it asked for.
        let mut current_name = "";
        let entries = fields.into_iter().map(|(name, field, value)| {
            current_name = name;
            (field, value)
        });
        Options::deserialize(MapDeserializer::new(entries))
            .map_err(|KeywordError(error)| with_note(self.py, error, current_name))
    }
}

fn with_note(py: Python, error: PyErr, keyword: &str) -> PyErr {
    let _ = error.add_note(py, format!("while taking the option {keyword}"));
    error
}

/// Extracts the type that serde asks for, so a value of another type raises `TypeError`.
struct KeywordValue<'a, 'py>(&'a Bound<'py, PyAny>);

impl<'de> Deserializer<'de> for KeywordValue<'_, '_> {
    type Error = KeywordError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeywordError> {
        visitor.visit_string(self.0.extract()?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeywordError> {
        visitor.visit_bool(self.0.extract()?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeywordError> {
        visitor.visit_u64(self.0.extract()?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeywordError> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeywordError> {
        visitor.visit_seq(texts(self.0)?.into_deserializer())
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, KeywordError> {
        visitor.visit_enum(self.0.extract::<String>()?.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct map struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, KeywordError> for KeywordValue<'_, '_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// An exception on its way through serde.
#[derive(Debug)]
struct KeywordError(PyErr);

impl de::Error for KeywordError {
    fn custom<T: fmt::Display>(problem: T) -> Self {
        Self(PyValueError::new_err(problem.to_string()))
    }

    fn unknown_variant(given: &str, choices: &[&str]) -> Self {
        Self::custom(format!(
            "{given:?} is neither \"{}\"",
            choices.join("\" nor \"")
        ))
    }

    fn unknown_field(name: &str, _: &[&str]) -> Self {
        Self(PyTypeError::new_err(format!(
            "dedup() got an unexpected keyword argument {name:?}"
        )))
    }
}

impl From<PyErr> for KeywordError {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl fmt::Display for KeywordError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for KeywordError {}
