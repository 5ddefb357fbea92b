//! Checks a whole segment for damage.

use super::file::{MAGIC, Segment};
use super::page::PagePointer;
use super::reader::SegmentReader;
use super::scan::SegmentScan;
use crate::error::Result;

impl Segment {
    /// Reads every byte, and checks that a look-up of each key would find it.
    pub fn verify(&self) -> Result<()> {
        let magic = PagePointer {
            offset: 0,
            len: MAGIC.len(),
            crc: crc32fast::hash(MAGIC),
        };
        self.read(magic, &mut Vec::new())?;
        let mut reader = SegmentReader::new(0)?;
        let mut scan = SegmentScan::new(self, &[], &mut reader)?;
        let mut previous_key = Vec::new();
        let mut entries = 0;
        let mut remembered = 0;
        while let Some((key, entry)) = scan.current() {
            if (entries > 0 && key <= &previous_key[..]) || !scan.is_indexed(&previous_key) {
                return Err(self.malformed());
            }
            key.clone_into(&mut previous_key);
            entries += 1;
            remembered += u64::from(entry.timestamp != 0);
            scan.advance(&mut reader)?;
        }
        if entries != self.meta.entries || remembered != self.meta.remembered {
            return Err(self.malformed());
        }
        Ok(())
    }
}
