//! Checks the library's source: which folder may import which, and that no message names a flag.

mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use source::{Import, SourceFile, library, src};

/// Each may import only from those before it.
const LAYERS: [&str; 14] = [
    "error",
    "sys",
    "memory",
    "exec",
    "spill",
    "io",
    "batch",
    "key",
    "format",
    "engine",
    "state",
    "plan",
    "pipeline",
    "distributed",
];

/// Advice that quotes the flags of another program.
const OTHER_PROGRAMS: [&str; 1] = ["soffice --convert-to"];

/// These flags are public values: `SeenInfo` and `BloomInfo` list a store's options with them.
const SCHEME_FILE: &str = "key/scheme.rs";
const SCHEME_VALUES: [&str; 3] = ["\"--trim\"", "\"--url\"", "\"--raw\""];

fn describe(file: &SourceFile, import: &Import) -> String {
    let path = import.path.join("::");
    format!("src/{}:{}: {path}", file.path.display(), import.line)
}

fn imports_against_the_order(files: &[SourceFile]) -> Vec<String> {
    let layer = |name: &str| LAYERS.iter().position(|&layer| layer == name);
    let mut problems = Vec::new();
    for file in files.iter().filter(|file| !file.module.is_empty()) {
        // No layer imports the generator, which itself may use the layers up to `format`.
        let own_name = match &*file.module[0] {
            "generate" => "format",
            name => name,
        };
        let Some(own_layer) = layer(own_name) else {
            problems.push(format!("src/{} is in no layer", file.path.display()));
            continue;
        };
        for import in &file.imports {
            let imported = &import.path[0];
            if *imported != file.module[0] && layer(imported).is_none_or(|layer| layer > own_layer)
            {
                problems.push(describe(file, import));
            }
        }
    }
    problems
}

/// For each pair of sibling folders, one of the imports that lead from the first to the second.
fn sibling_imports(files: &[SourceFile]) -> BTreeMap<(PathBuf, PathBuf), String> {
    let mut edges = BTreeMap::new();
    for file in files {
        for import in &file.imports {
            let mut pairs = file.module.iter().zip(&import.path);
            let Some(fork) = pairs.position(|(own, imported)| own != imported) else {
                continue;
            };
            let from = PathBuf::from_iter(&file.module[..=fork]);
            let to = PathBuf::from_iter(&import.path[..=fork]);
            // `LAYERS` orders the top level.
            if fork > 0 && src().join(&from).is_dir() && src().join(&to).is_dir() {
                edges.insert((from, to), describe(file, import));
            }
        }
    }
    edges
}

fn imports_in_cycles(files: &[SourceFile]) -> Vec<String> {
    let edges = sibling_imports(files);
    let reaches = |start: &Path, goal: &Path| {
        let mut visited = BTreeSet::new();
        let mut pending = vec![start];
        while let Some(folder) = pending.pop() {
            if visited.insert(folder) {
                let outgoing = edges.keys().filter(|(from, _)| from == folder);
                pending.extend(outgoing.map(|(_, to)| to.as_path()));
            }
        }
        visited.contains(goal)
    };
    let cyclic = edges.iter().filter(|((from, to), _)| reaches(to, from));
    cyclic.map(|(_, import)| import.clone()).collect()
}

fn names_a_flag(text: &str) -> bool {
    text.match_indices("--").any(|(start, _)| {
        let is_quoted_advice = OTHER_PROGRAMS.iter().any(|advice| {
            let (program, flag) = advice.split_at(advice.find("--").unwrap());
            text[..start].ends_with(program) && text[start..].starts_with(flag)
        });
        // `{` may start the name of a flag in a format string.
        let is_name = text[start + 2..].starts_with(|c: char| c.is_ascii_lowercase() || c == '{');
        is_name && !is_quoted_advice
    })
}

fn strings_with_flags(files: &[SourceFile]) -> Vec<String> {
    let mut problems = Vec::new();
    for file in files {
        for string in &file.strings {
            let is_scheme_value =
                file.path == Path::new(SCHEME_FILE) && SCHEME_VALUES.contains(&&*string.text);
            if names_a_flag(&string.text) && !is_scheme_value {
                let path = file.path.display();
                problems.push(format!("src/{path}:{}: {}", string.line, string.text));
            }
        }
    }
    problems
}

#[track_caller]
fn assert_none(problems: &[String]) {
    assert!(problems.is_empty(), "\n{}\n", problems.join("\n"));
}

#[test]
fn folders_import_only_from_earlier_layers() {
    assert_none(&imports_against_the_order(&library()));
}

#[test]
fn sibling_folders_import_each_other_in_no_cycle() {
    assert_none(&imports_in_cycles(&library()));
}

/// Messages name options with the constants of `src/error/option_name.rs` instead.
#[test]
fn no_string_in_the_library_names_a_flag() {
    assert_none(&strings_with_flags(&library()));
}

#[test]
fn the_checks_find_breaches_but_not_in_comments_or_tests() {
    let input = r##"
        use crate::{error::Error as E, plan::{self, Job}};
        /// Like [`crate::state::Store`], or "--seen".
        fn f<'a>(quote: &'a u8) { ('"', '\'', r#"say "--raw""#, super::super::output::g()); }
        #[cfg(test)]
        impl<A, B> T for U { fn g() { crate::pipeline::run("--url"); } }
        struct S { #[cfg(test)] faults: crate::testing::Faults, job: crate::Job }
        mod inline { use super::super::super::stage; }
    "##;
    let files = [
        SourceFile::parse("io/input/a.rs".into(), input),
        SourceFile::parse("io/output/mod.rs".into(), "use super::compression::X;"),
        SourceFile::parse("io/compression/b.rs".into(), "use crate::io::input::Y;"),
    ];
    assert_eq!(
        imports_against_the_order(&files),
        [
            "src/io/input/a.rs:2: plan",
            "src/io/input/a.rs:2: plan::Job",
            "src/io/input/a.rs:7: Job"
        ]
    );
    assert_eq!(imports_in_cycles(&files).len(), 3);
    assert_none(&imports_in_cycles(&files[..2]));
    assert_eq!(strings_with_flags(&files).len(), 1);
}
