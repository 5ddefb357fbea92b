//! Recognises container formats by their first bytes, and tells the user how to convert them.

use crate::error::option_name::FORMAT;
use crate::error::{InputErrorKind, Result};

const SAVE_AS_CSV: &str = "save it as CSV, as `soffice --convert-to csv` does";
const UNPACK_TAR: &str = "unpack it with `tar -xf`, or pipe it through `tar -xOf`";

const TAR_SIGNATURE_OFFSET: usize = 257;

/// Where the name of a zip archive's first member starts.
const ZIP_MEMBER_OFFSET: usize = 30;

/// An office file is a zip archive whose first member has one of these names.
const OFFICE_MEMBERS: [&[u8]; 5] = [
    b"[Content_Types].xml",
    b"_rels/",
    b"docProps/",
    b"xl/",
    b"mimetypeapplication/vnd.oasis",
];

struct ContainerFormat {
    /// Where in the file the signature is.
    offset: usize,
    signature: &'static [u8],
    description: &'static str,
    /// How to get at the records.
    advice: &'static str,
}

const NUMPY_SIGNATURE: &[u8] = b"\x93NUMPY";

const CONTAINERS: [ContainerFormat; 13] = [
    ContainerFormat {
        offset: 0,
        signature: b"PK\x03\x04",
        description: "a zip archive",
        advice: "unpack it with `unzip`, or pipe it through `unzip -p`",
    },
    ContainerFormat {
        offset: 0,
        signature: b"PK\x05\x06",
        description: "an empty zip archive",
        advice: "`unzip` finds nothing in it",
    },
    ContainerFormat {
        offset: TAR_SIGNATURE_OFFSET,
        signature: b"ustar\0",
        description: "a tar archive",
        advice: UNPACK_TAR,
    },
    ContainerFormat {
        offset: TAR_SIGNATURE_OFFSET,
        signature: b"ustar  \0",
        description: "a tar archive",
        advice: UNPACK_TAR,
    },
    ContainerFormat {
        offset: 0,
        signature: b"7z\xBC\xAF\x27\x1C",
        description: "a 7z archive",
        advice: "unpack it with `7z x`",
    },
    ContainerFormat {
        offset: 0,
        signature: b"Rar!\x1A\x07",
        description: "a RAR archive",
        advice: "unpack it with `unrar x`",
    },
    ContainerFormat {
        offset: 0,
        signature: b"\x04\x22\x4D\x18",
        description: "compressed with LZ4",
        advice: "pipe it through `lz4 -dc`",
    },
    ContainerFormat {
        offset: 0,
        signature: b"\x1F\x9D",
        description: "compressed with `compress`",
        advice: "pipe it through `zcat`",
    },
    ContainerFormat {
        offset: 0,
        signature: b"PAR1\x15",
        description: "a Parquet file",
        advice: "export it as CSV, as `duckdb -csv -c \"FROM 'FILE'\"` does",
    },
    ContainerFormat {
        offset: 0,
        signature: b"ARROW1\0",
        description: "an Arrow file",
        advice: "export it as CSV",
    },
    ContainerFormat {
        offset: 0,
        signature: b"Obj\x01",
        description: "an Avro file",
        advice: "convert it with `avro-tools tojson`",
    },
    ContainerFormat {
        offset: 0,
        signature: b"SQLite format 3\0",
        description: "an SQLite database",
        advice: "export a table with `sqlite3 -csv -header`",
    },
    ContainerFormat {
        offset: 0,
        signature: b"\xD0\xCF\x11\xE0",
        description: "an xls workbook",
        advice: SAVE_AS_CSV,
    },
];

/// Fails if `start`, the first bytes of the input `name`, shows a container format.
pub fn refuse_container(start: &[u8], name: &str) -> Result<()> {
    let has_at = |offset: usize, bytes: &[u8]| {
        start
            .get(offset..)
            .is_some_and(|rest| rest.starts_with(bytes))
    };
    let refuse = |description: &str, advice: &str| {
        let problem = format!("this is {description}, which extdedup does not read; {advice}");
        Err(InputErrorKind::Unsupported.at(name, problem))
    };
    let found = CONTAINERS
        .iter()
        .find(|format| has_at(format.offset, format.signature));
    let is_office_file = start.starts_with(b"PK")
        && OFFICE_MEMBERS
            .iter()
            .any(|member| has_at(ZIP_MEMBER_OFFSET, member));
    match found {
        Some(_) if is_office_file => refuse("an xlsx or other office file", SAVE_AS_CSV),
        Some(format) => refuse(format.description, format.advice),
        None if start.starts_with(NUMPY_SIGNATURE) => {
            let advice = format!("name it .npy, or say {}", FORMAT.set("npy"));
            refuse("a NumPy array", &advice)
        }
        None => Ok(()),
    }
}
