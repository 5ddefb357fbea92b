//! Files that are not read, known by their first bytes.

use crate::error::{Error, Result};

const AS_CSV: &str = "export it as CSV";

/// Where the signature is, the signature, what the file is, and how to get at its records.
const CONTAINERS: [(usize, &[u8], &str, &str); 14] = [
    (
        0,
        b"PK\x03\x04",
        "a zip archive",
        "unpack it with `unzip`, or pipe it through `unzip -p`",
    ),
    (
        0,
        b"PK\x05\x06",
        "an empty zip archive",
        "`unzip` finds nothing in it",
    ),
    (
        257,
        b"ustar\0",
        "a tar archive",
        "unpack it with `tar -xf`, or pipe it through `tar -xOf`",
    ),
    (
        257,
        b"ustar  \0",
        "a tar archive",
        "unpack it with `tar -xf`, or pipe it through `tar -xOf`",
    ),
    (
        0,
        b"7z\xBC\xAF\x27\x1C",
        "a 7z archive",
        "unpack it with `7z x`",
    ),
    (
        0,
        b"Rar!\x1A\x07",
        "a RAR archive",
        "unpack it with `unrar x`",
    ),
    (
        0,
        b"\x04\x22\x4D\x18",
        "compressed with LZ4",
        "pipe it through `lz4 -dc`",
    ),
    (
        0,
        b"\x1F\x9D",
        "compressed with `compress`",
        "pipe it through `zcat`",
    ),
    (
        0,
        b"PAR1\x15",
        "a Parquet file",
        "export it as CSV, as `duckdb -csv -c \"FROM 'FILE'\"` does",
    ),
    (0, b"ARROW1\0", "an Arrow file", AS_CSV),
    (
        0,
        b"Obj\x01",
        "an Avro file",
        "convert it with `avro-tools tojson`",
    ),
    (
        0,
        b"SQLite format 3\0",
        "an SQLite database",
        "export a table with `sqlite3 -csv -header`",
    ),
    (
        0,
        b"\xD0\xCF\x11\xE0",
        "an xls workbook",
        "save it as CSV, as `soffice --convert-to csv` does",
    ),
    (
        0,
        b"\x93NUMPY",
        "a NumPy array",
        "name it .npy, or say --format npy",
    ),
];

/// Refuses a file that starts with `start` if it is one of these.
pub fn refuse_container(start: &[u8], name: &str) -> Result<()> {
    let has = |offset: usize, signature: &[u8]| {
        start
            .get(offset..)
            .is_some_and(|rest| rest.starts_with(signature))
    };
    let Some(&(_, _, mut kind, mut advice)) = CONTAINERS
        .iter()
        .find(|(offset, signature, ..)| has(*offset, signature))
    else {
        return Ok(());
    };
    // A workbook is a zip archive, whose first member's name starts at byte 30.
    let members: [&[u8]; 5] = [
        b"[Content_Types].xml",
        b"_rels/",
        b"docProps/",
        b"xl/",
        b"mimetypeapplication/vnd.oasis",
    ];
    if start.starts_with(b"PK") && members.iter().any(|member| has(30, member)) {
        (kind, advice) = (
            "an xlsx or other office file",
            "save it as CSV, as `soffice --convert-to csv` does",
        );
    }
    Err(Error::malformed(
        name,
        format!("this is {kind}, which extdedup does not read; {advice}"),
    ))
}
