//! A key that a program passes to a store or a filter.

/// Text, bytes or an ID. Strings, byte slices and integers convert into this.
#[derive(Clone, Copy, Debug)]
pub struct Key<'a> {
    pub(crate) name: KeyValue<'a>,
    pub(crate) content: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug)]
pub enum KeyValue<'a> {
    Text(&'a [u8]),
    Id(i128),
}

impl<'a> Key<'a> {
    /// Attaches content to the key. A [`SeenSet`](crate::SeenSet) treats the key as new whenever
    /// `content` differs from the content last stored with it, as a job does with
    /// [`Options::changed`](crate::Options::changed).
    pub fn with_content(self, content: &'a [u8]) -> Self {
        Self {
            content: Some(content),
            ..self
        }
    }
}

macro_rules! impl_from_text {
    ($($text:ty),*) => {$(
        impl<'a> From<&'a $text> for Key<'a> {
            #[inline]
            fn from(text: &'a $text) -> Self {
                Self { name: KeyValue::Text(text.as_ref()), content: None }
            }
        }
    )*};
}

macro_rules! impl_from_int {
    ($($int:ty),*) => {$(
        impl From<$int> for Key<'_> {
            #[inline]
            fn from(id: $int) -> Self {
                Self { name: KeyValue::Id(id.into()), content: None }
            }
        }
    )*};
}

impl_from_text!(str, String, [u8], Vec<u8>);
impl_from_int!(u32, i32, u64, i64);

impl<'a, T: Into<Key<'a>> + Copy> From<&T> for Key<'a> {
    #[inline]
    fn from(key: &T) -> Self {
        (*key).into()
    }
}
