//! Reads the library's source as tokens, without its comments and its `#[cfg(test)]` code.

use std::fs;
use std::path::{Path, PathBuf};

/// A word, a string literal with its quotes, `::`, or any other single character.
#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a str,
    line: usize,
}

/// A path that starts with `crate`, `super` or `self`, in a `use` or anywhere else.
pub struct Import {
    /// From the crate's root.
    pub path: Vec<String>,
    pub line: usize,
}

pub struct StringLiteral {
    pub text: String,
    pub line: usize,
}

pub struct SourceFile {
    /// Relative to `src/`.
    pub path: PathBuf,
    pub module: Vec<String>,
    pub imports: Vec<Import>,
    pub strings: Vec<StringLiteral>,
    /// For `lib.rs`: the paths that it makes public.
    reexports: Vec<Vec<String>>,
    /// The modules that it declares in other files, without their extension.
    children: Vec<PathBuf>,
}

pub fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The files that `lib.rs` declares, directly or not. The command and the tests are not among them.
pub fn library() -> Vec<SourceFile> {
    let mut files = Vec::new();
    let mut pending = vec![PathBuf::from("lib")];
    while let Some(stem) = pending.pop() {
        let mut path = stem.with_extension("rs");
        if !src().join(&path).exists() {
            path = stem.join("mod.rs");
        }
        let text = fs::read_to_string(src().join(&path))
            .unwrap_or_else(|error| panic!("src/{}: {error}", path.display()));
        let file = SourceFile::parse(path, &text);
        pending.extend_from_slice(&file.children);
        files.push(file);
    }
    assert!(files.len() > 100, "only {} files were found", files.len());

    // `crate::Job` is an import from the folder that defines `Job`.
    let reexports = files[0].reexports.clone();
    for import in files.iter_mut().flat_map(|file| &mut file.imports) {
        if let Some(origin) = reexports
            .iter()
            .find(|path| path.last() == import.path.first())
        {
            import.path.splice(..1, origin.clone());
        }
    }
    files
}

impl SourceFile {
    pub fn parse(path: PathBuf, text: &str) -> Self {
        let stem = path.with_extension("");
        let names = stem.iter().map(|name| name.to_str().unwrap().to_owned());
        let module = Vec::from_iter(names.filter(|name| name != "mod" && name != "lib"));
        let mut file = Self {
            path,
            module: module.clone(),
            imports: Vec::new(),
            strings: Vec::new(),
            reexports: Vec::new(),
            children: Vec::new(),
        };
        let tokens = without_test_code(&tokenize(text));
        let texts = Vec::from_iter(tokens.iter().map(|token| token.text));

        // The current module, and the brace depth at which each inline module was opened.
        let mut scope = module;
        let mut inline_depths = Vec::new();
        let mut depth = 0;
        let mut explicit_path = None;
        let mut rest = &texts[..];
        while !rest.is_empty() {
            let line = tokens[texts.len() - rest.len()].line;
            match *rest {
                ["crate" | "super" | "self", "::", ..] => {
                    let paths = take_paths(&mut rest, scope.clone());
                    let imports = paths.into_iter().map(|path| Import { path, line });
                    file.imports.extend(imports);
                    continue;
                }
                ["pub", "use", ..] if scope.is_empty() => {
                    rest = &rest[2..];
                    let paths = take_paths(&mut rest, Vec::new());
                    file.reexports.extend(paths);
                    continue;
                }
                ["[", "path", "=", path, ..] => {
                    let path = file.path.with_file_name(path.trim_matches('"'));
                    explicit_path = Some(path.with_extension(""));
                }
                ["mod", name, ";", ..] => {
                    let usual_path = PathBuf::from_iter(&scope).join(name);
                    file.children
                        .push(explicit_path.take().unwrap_or(usual_path));
                }
                ["mod", name, "{", ..] => {
                    scope.push(name.into());
                    inline_depths.push(depth);
                }
                ["{", ..] => depth += 1,
                ["}", ..] => {
                    depth -= 1;
                    if inline_depths.pop_if(|opened| *opened == depth).is_some() {
                        scope.pop();
                    }
                }
                [text, ..] if text.ends_with(['"', '#']) && text.len() > 1 => {
                    let text = text.to_owned();
                    file.strings.push(StringLiteral { text, line });
                }
                _ => {}
            }
            rest = &rest[1..];
        }
        file
    }
}

/// Consumes a path, or a tree of paths such as `a::{b, c::d}`, that is relative to `base`.
fn take_paths(tokens: &mut &[&str], mut base: Vec<String>) -> Vec<Vec<String>> {
    loop {
        match *tokens.split_off_first().unwrap() {
            "crate" => base.clear(),
            "super" => drop(base.pop()),
            "self" => {}
            "{" => {
                let mut paths = Vec::new();
                loop {
                    match **tokens {
                        ["}", ..] => break,
                        [",", ..] => *tokens = &tokens[1..],
                        ["as", ..] => *tokens = &tokens[2..],
                        _ => paths.extend(take_paths(tokens, base.clone())),
                    }
                }
                *tokens = &tokens[1..];
                return paths;
            }
            name => base.push(name.into()),
        }
        if tokens.first() != Some(&"::") {
            return vec![base];
        }
        *tokens = &tokens[1..];
    }
}

fn without_test_code<'a>(mut tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    let mut kept = Vec::new();
    while let [first, rest @ ..] = tokens {
        let start = String::from_iter(tokens.iter().take(8).map(|token| token.text));
        if start.starts_with("#[cfg(test)]") || start == "#[cfg(all(test," {
            tokens = &tokens[item_len(tokens)..];
        } else {
            kept.push(*first);
            tokens = rest;
        }
    }
    kept
}

/// The number of tokens in the first item, statement or field, with its attributes.
fn item_len(tokens: &[Token]) -> usize {
    let mut depth = 0;
    let mut is_field = true;
    for (index, token) in tokens.iter().enumerate() {
        match (token.text, depth) {
            ("fn" | "impl" | "struct" | "enum" | "type" | "static" | "let", 0) => is_field = false,
            (",", 0) if is_field => return index + 1,
            (";", 0) | ("}", 1) => return index + 1,
            (")" | "]" | "}", 0) => return index,
            ("(" | "[" | "{", _) => depth += 1,
            (")" | "]" | "}", _) => depth -= 1,
            _ => {}
        }
    }
    tokens.len()
}

fn tokenize(mut source: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut line = 1;
    while !source.is_empty() {
        let (text, rest) = source.split_at(token_len(source));
        if !(text.trim().is_empty() || text.starts_with("//") || text.starts_with("/*")) {
            tokens.push(Token { text, line });
        }
        line += text.matches('\n').count();
        source = rest;
    }
    tokens
}

fn token_len(source: &str) -> usize {
    let end_of =
        |closer: &str, from: usize| from + source[from..].find(closer).unwrap() + closer.len();
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let word_len = source
        .find(|letter| !is_word(letter))
        .unwrap_or(source.len());
    let (word, after_word) = source.split_at(word_len);
    let after_hashes = after_word.trim_start_matches('#');
    if matches!(word, "r" | "br" | "cr") && after_hashes.starts_with('"') {
        let hashes = &after_word[..after_word.len() - after_hashes.len()];
        return end_of(&format!("\"{hashes}"), word_len + hashes.len() + 1);
    }
    if word_len > 0 {
        return word_len;
    }
    let mut letters = source.chars();
    match [letters.next(), letters.next(), letters.next()].map(Option::unwrap_or_default) {
        ['/', '/', _] => end_of("\n", 2),
        ['/', '*', _] => end_of("*/", 2),
        [':', ':', _] => 2,
        ['\'', '\\', _] => end_of("'", 3),
        ['\'', letter, '\''] => 2 + letter.len_utf8(),
        ['"', ..] => {
            let bytes = source.as_bytes();
            let mut end = 1;
            while bytes[end] != b'"' {
                end += if bytes[end] == b'\\' { 2 } else { 1 };
            }
            end + 1
        }
        [letter, ..] => letter.len_utf8(),
    }
}
