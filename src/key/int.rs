//! The two widths of integer key.

pub trait IntKey: bytemuck::Pod + Default + Ord + Into<u64> + Send + Sync {
    const MAX: u64 = u64::MAX >> (64 - 8 * size_of::<Self>());

    /// The low bits of `value`.
    fn of(value: u64) -> Self;

    fn plus(self, other: Self) -> Self;
}

macro_rules! keys {
    ($($int:ty),*) => {$(
        impl IntKey for $int {
            #[inline(always)]
            fn of(value: u64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
        }
    )*};
}

keys!(u32, u64);
