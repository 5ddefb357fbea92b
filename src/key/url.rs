//! Normalises URLs, so that URLs which ask a server for the same thing have the same key.
//!
//! The result is a key, not a URL to fetch: it has `é` for `%C3%A9`, so that keys rarely grow.
//! The `url` crate does not suit, because it merges URLs that a server tells apart (`\` and `/`).

use smallvec::SmallVec;

use super::fault::KeyFault;

/// A query with more parameters keeps their order.
const MAX_PARAMETERS: usize = 256;

/// A longer host has only its ASCII letters lowered, which bounds the memory for lowering it.
const MAX_UNICODE_HOST_LEN: usize = 1024;

/// Normalises `key[start..]` in place if it is a web URL. `key` may grow to `max_len` bytes.
pub fn normalise(
    key: &mut Vec<u8>,
    start: usize,
    spare: &mut Vec<u8>,
    max_len: usize,
) -> Result<(), KeyFault> {
    let Some(scheme_len) = scheme_len(&key[start..]) else {
        return Ok(());
    };
    spare.clear();
    let url = &key[start..];
    let (before, fragment) = url.split_at(memchr::memchr(b'#', url).unwrap_or(url.len()));
    // Fragments are dropped, except routes (`#!` and `#/`), which tell a script what to fetch.
    let is_route = matches!(fragment, [b'#', b'!' | b'/', ..]);
    spare.extend_from_slice(if is_route { url } else { before });
    key.truncate(start);
    decode_escapes(spare);

    let fragment_start = if is_route {
        memchr::memchr(b'#', spare)
    } else {
        None
    };
    let (url, route) = spare.split_at(fragment_start.unwrap_or(spare.len()));
    let (scheme, rest) = url.split_at(scheme_len + "://".len());
    let (authority, rest) = rest.split_at(memchr::memchr2(b'/', b'?', rest).unwrap_or(rest.len()));
    let (path, query) = rest.split_at(memchr::memchr(b'?', rest).unwrap_or(rest.len()));
    key.extend(scheme.iter().map(u8::to_ascii_lowercase));
    push_authority(key, start, authority);
    push_path(key, path);
    push_query(key, query);
    key.extend_from_slice(route);
    if !key[start..].is_ascii() && str::from_utf8(&key[start..]).is_err() {
        escape_invalid_utf8(key, start, spare, max_len)?;
    }
    if !key[key.len() - 1].is_ascii_graphic() {
        escape_trailing_space(key, start);
    }
    Ok(())
}

/// The length of the scheme, if it is a web scheme. In other schemes, such as `s3` and `ipfs`, a
/// `#` or the case of the host may be part of a name.
fn scheme_len(text: &[u8]) -> Option<usize> {
    if text.starts_with(b"https://") {
        return Some("https".len());
    }
    let starts_with = |prefix: &&str| {
        text.get(..prefix.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
    };
    let prefix = ["http://", "https://", "ws://", "wss://", "ftp://"]
        .into_iter()
        .find(starts_with)?;
    Some(prefix.len() - "://".len())
}

/// Decodes the escapes of bytes that have no special meaning in a URL, and upper-cases the others.
fn decode_escapes(url: &mut Vec<u8>) {
    let escaped_at = |url: &[u8], at: usize| {
        let digit = |offset: usize| char::from(*url.get(at + offset)?).to_digit(16);
        Some((digit(1)? * 16 + digit(2)?) as u8)
    };
    let Some(first) = memchr::memchr(b'%', url) else {
        return;
    };
    // Next to a stray `%`, a decoded byte could form an escape that was not there before.
    let may_decode = memchr::memchr_iter(b'%', url).all(|at| escaped_at(url, at).is_some());
    let mut read = first;
    let mut len = first;
    while read < url.len() {
        let escaped = if url[read] == b'%' {
            escaped_at(url, read)
        } else {
            None
        };
        match escaped {
            Some(byte) if may_decode && is_safe_to_decode(byte) => {
                url[len] = byte;
                read += 3;
                len += 1;
            }
            _ => {
                let run_len = memchr::memchr(b'%', &url[read + 1..])
                    .map_or(url.len() - read, |next| next + 1);
                url.copy_within(read..read + run_len, len);
                if escaped.is_some() {
                    url[len + 1..len + 3].make_ascii_uppercase();
                }
                read += run_len;
                len += run_len;
            }
        }
    }
    url.truncate(len);
}

#[inline(always)]
fn is_safe_to_decode(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte >= 0x80 || b"-._~ \"<>^`{|}".contains(&byte)
}

/// Lowers the host's case and drops a default port. `key[start..]` is the scheme.
fn push_authority(key: &mut Vec<u8>, start: usize, authority: &[u8]) {
    let default_port: &[u8] = match &key[start..] {
        b"http://" | b"ws://" => b"80",
        b"https://" | b"wss://" => b"443",
        b"ftp://" => b"21",
        _ => b"",
    };
    let (user, mut host) =
        authority.split_at(memchr::memrchr(b'@', authority).map_or(0, |at| at + 1));
    let digits = host
        .iter()
        .rev()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    if let ([name @ .., b':'], port) = host.split_at(host.len() - digits)
        && (port.is_empty() || port == default_port)
    {
        host = name;
    }
    key.extend_from_slice(user);
    if !host.is_ascii()
        && host.len() <= MAX_UNICODE_HOST_LEN
        && let Ok(name) = str::from_utf8(host)
    {
        // A few letters are longer in lower case. Keep such a host, so that the key cannot grow.
        let lower = name.to_lowercase();
        key.extend_from_slice(if lower.len() <= name.len() {
            lower.as_bytes()
        } else {
            host
        });
    } else {
        key.extend(host.iter().map(u8::to_ascii_lowercase));
    }
}

/// Resolves `.` and `..` segments. An empty path becomes `/`.
fn push_path(key: &mut Vec<u8>, path: &[u8]) {
    if path.is_empty() {
        key.push(b'/');
        return;
    }
    // Without an early exit, this loop can be vectorised.
    let pairs = path.iter().zip(&path[1..]);
    let has_slash_dot = pairs.fold(false, |found, pair| found | (pair == (&b'/', &b'.')));
    if !has_slash_dot {
        key.extend_from_slice(path);
        return;
    }
    let root = key.len();
    let mut ends_in_folder = true;
    for segment in path.split(|&byte| byte == b'/').skip(1) {
        ends_in_folder = matches!(segment, b"." | b"..");
        if segment == b".." {
            key.truncate(root + memchr::memrchr(b'/', &key[root..]).unwrap_or(0));
        } else if !ends_in_folder {
            key.push(b'/');
            key.extend_from_slice(segment);
        }
    }
    if ends_in_folder {
        key.push(b'/');
    }
}

/// Sorts the parameters by name. The sort is stable, since a repeated name forms a list.
fn push_query(key: &mut Vec<u8>, query: &[u8]) {
    // Each entry is a name and its whole parameter.
    let mut parameters = SmallVec::<[(&[u8], &[u8]); 16]>::new();
    let mut start = "?".len();
    for end in memchr::memchr_iter(b'&', query)
        .chain([query.len()])
        .take(MAX_PARAMETERS + 1)
    {
        let parameter = query.get(start..end).unwrap_or_default();
        let name_len = parameter
            .iter()
            .position(|&byte| byte == b'=')
            .unwrap_or(parameter.len());
        parameters.push((&parameter[..name_len], parameter));
        start = end + 1;
    }
    // Names are short and soon differ, so a loop is faster than a call to `memcmp`.
    let order = |a: &(&[u8], _), b: &(&[u8], _)| a.0.iter().cmp(b.0);
    if parameters.len() > MAX_PARAMETERS || parameters.is_sorted_by(|a, b| order(a, b).is_le()) {
        key.extend_from_slice(query);
        return;
    }
    parameters.sort_by(order);
    for (index, (_, parameter)) in parameters.iter().enumerate() {
        key.push(if index == 0 { b'?' } else { b'&' });
        key.extend_from_slice(parameter);
    }
}

/// Escapes the bytes that are not valid UTF-8, which case folding and lists of keys require.
#[cold]
fn escape_invalid_utf8(
    key: &mut Vec<u8>,
    start: usize,
    spare: &mut Vec<u8>,
    max_len: usize,
) -> Result<(), KeyFault> {
    spare.clear();
    spare.extend(key.drain(start..));
    for chunk in spare.utf8_chunks() {
        if key.len() + chunk.valid().len() + 3 * chunk.invalid().len() > max_len {
            return Err(KeyFault::TooLong);
        }
        key.extend_from_slice(chunk.valid().as_bytes());
        push_escaped(key, chunk.invalid());
    }
    Ok(())
}

/// White space at the end of a key would be trimmed when the key is read back from a list.
fn escape_trailing_space(key: &mut Vec<u8>, start: usize) {
    if let Some(chunk) = key[start..].utf8_chunks().last()
        && let Some(last) = chunk.valid().chars().next_back()
        && last.is_whitespace()
        && !last.is_ascii_control()
    {
        let space = key.split_off(key.len() - last.len_utf8());
        push_escaped(key, &space);
    }
}

fn push_escaped(key: &mut Vec<u8>, bytes: &[u8]) {
    for byte in bytes {
        key.extend(format!("%{byte:02X}").bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key_of(url: &str) -> String {
        let mut key = url.as_bytes().to_vec();
        normalise(&mut key, 0, &mut Vec::new(), usize::MAX).unwrap();
        String::from_utf8(key).unwrap()
    }

    #[test]
    fn spellings_of_one_url_share_a_key() {
        for (spelling, key) in [
            ("HTTP://Example.COM:80", "http://example.com/"),
            ("https://É.example:/?", "https://é.example/?"),
            ("https://Ann@H:443/a/./b/../%2e%2E/c#x", "https://Ann@h/c"),
            ("http://h/a/b/..", "http://h/a/"),
            ("http://h/../../.a", "http://h/.a"),
            (
                "http://[::A]:80/%7e%41%2f%c3%a9%20",
                "http://[::a]/~A%2Fé%20",
            ),
            ("http://h?b=2&a=%e9&a=1", "http://h/?a=%E9&a=1&b=2"),
            ("HTTP://H?b&a#!/x?%62/../a", "http://h/?a&b#!/x?b/../a"),
            ("S3://Bucket/C#/../%41", "S3://Bucket/C#/../%41"),
            ("no URL/../%41#x", "no URL/../%41#x"),
        ] {
            assert_eq!(key_of(spelling), key);
            assert_eq!(key_of(key), key);
        }
    }

    #[test]
    fn urls_that_a_server_tells_apart_have_different_keys() {
        for (one, other) in [
            ("/a%2Fb", "/a/b"),
            ("/a%5Cb", "/a\\b"),
            ("/a%3Fb", "/a?b"),
            ("/a%23b", "/a#b"),
            ("/%2541", "/%41"),
            ("/%%32F", "/%2F"),
            ("/%E9", "/%C3%A9"),
            ("/%FE", "/%FF"),
            ("/a//b", "/a/b"),
            ("/#!a", "/#!b"),
            ("/#/a", "/"),
            ("/a/", "/a"),
            ("/A", "/a"),
            ("/?a=1%26b=2", "/?a=1&b=2"),
            ("/?a=1&a=2", "/?a=2&a=1"),
            ("/?a=%2B", "/?a=+"),
            (":443/", "/"),
        ] {
            assert_ne!(
                key_of(&format!("http://h{one}")),
                key_of(&format!("http://h{other}"))
            );
        }
    }
}
