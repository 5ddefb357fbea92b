//! The method that the main job is measured against: one thread setting bits in a 512 MiB bitmap.
//!
//! Reads little-endian `u32`s from standard input, and writes the distinct ones in order.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::fd::AsFd;

fn main() -> io::Result<()> {
    let mut bitmap = vec![0u64; 1 << 26];
    let mut input = BufReader::with_capacity(1 << 20, io::stdin());
    while let (ids @ [_, ..], _) = input.fill_buf()?.as_chunks() {
        for id in ids.iter().copied().map(u32::from_le_bytes) {
            bitmap[id as usize / 64] |= 1 << (id % 64);
        }
        let len = size_of_val(ids);
        input.consume(len);
    }
    // `Stdout` would search every write for newlines.
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut output = BufWriter::with_capacity(1 << 20, output);
    for (index, mut word) in (0u32..).zip(bitmap) {
        while word != 0 {
            output.write_all(&(index * 64 + word.trailing_zeros()).to_le_bytes())?;
            word &= word - 1;
        }
    }
    output.flush()
}
