//! One spelling for all the ways of writing a URL that ask a server for the same thing.
//!
//! The result is a key, not a URL to fetch: it has `é` for `%C3%A9`, so that it need not grow.
//! The `url` crate is no use here, as it repairs what a server would tell apart (`\` and `/`).

use smallvec::SmallVec;

use super::KeyFault;

/// A query with more parameters keeps their order.
const MAX_PARAMETERS: usize = 256;

/// Rewrites what `key` has from `start` on, if that is a URL of the web.
pub fn normalise(
    key: &mut Vec<u8>,
    start: usize,
    spare: &mut Vec<u8>,
    room: usize,
) -> Result<(), KeyFault> {
    let Some(scheme_len) = scheme_len(&key[start..]) else {
        return Ok(());
    };
    spare.clear();
    let url = &key[start..];
    let (before, fragment) = url.split_at(memchr::memchr(b'#', url).unwrap_or(url.len()));
    // A page's script fetches what such a fragment names.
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
        escape_stray_bytes(key, start, spare, room)?;
    }
    // Read back from a list of keys, a space at the end would be trimmed.
    if !key[key.len() - 1].is_ascii_graphic() {
        let last = key[start..]
            .utf8_chunks()
            .last()
            .and_then(|chunk| chunk.valid().chars().next_back());
        let space = key.split_off(
            key.len()
                - last
                    .filter(|last| last.is_whitespace() && !last.is_ascii_control())
                    .map_or(0, char::len_utf8),
        );
        push_escaped(key, &space);
    }
    Ok(())
}

/// In other schemes, such as `s3` and `ipfs`, a `#` or the case of the host may be part of a name.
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

/// Decodes the escapes of bytes that have no meaning in a URL, and writes the rest in capitals.
fn decode_escapes(url: &mut Vec<u8>) {
    let escaped_at = |url: &[u8], at: usize| {
        let digit = |offset: usize| char::from(*url.get(at + offset)?).to_digit(16);
        Some((digit(1)? * 16 + digit(2)?) as u8)
    };
    let Some(first) = memchr::memchr(b'%', url) else {
        return;
    };
    // Beside a stray `%`, decoding could spell an escape that was not there.
    let may_decode = memchr::memchr_iter(b'%', url).all(|at| escaped_at(url, at).is_some());
    let (mut read, mut len) = (first, first);
    while read < url.len() {
        match (url[read] == b'%').then(|| escaped_at(url, read)).flatten() {
            Some(byte)
                if may_decode
                    && (byte.is_ascii_alphanumeric()
                        || byte >= 0x80
                        || b"-._~ \"<>^`{|}".contains(&byte)) =>
            {
                url[len] = byte;
                (read, len) = (read + 3, len + 1);
            }
            escape => {
                let plain = memchr::memchr(b'%', &url[read + 1..])
                    .map_or(url.len() - read, |next| next + 1);
                url.copy_within(read..read + plain, len);
                if escape.is_some() {
                    url[len + 1..len + 3].make_ascii_uppercase();
                }
                (read, len) = (read + plain, len + plain);
            }
        }
    }
    url.truncate(len);
}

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
    match (!host.is_ascii()).then(|| str::from_utf8(host)) {
        Some(Ok(name)) if name.len() <= 1024 => {
            // Few capitals are shorter than their small letters; those stay, so the key cannot grow.
            let lower = name.to_lowercase();
            key.extend_from_slice(if lower.len() <= name.len() {
                lower.as_bytes()
            } else {
                host
            });
        }
        _ => key.extend(host.iter().map(u8::to_ascii_lowercase)),
    }
}

fn push_path(key: &mut Vec<u8>, path: &[u8]) {
    if !path.is_empty()
        && !path
            .iter()
            .zip(&path[1..])
            .fold(false, |found, pair| found | (pair == (&b'/', &b'.')))
    {
        return key.extend_from_slice(path);
    }
    let (root, mut ends_in_folder) = (key.len(), true);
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

/// Parameters of one name keep their order: to a server they are a list.
fn push_query(key: &mut Vec<u8>, query: &[u8]) {
    let (mut parameters, mut start) = (SmallVec::<[(&[u8], &[u8]); 16]>::new(), 1);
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
    // Names are short and soon differ, so a loop is faster than a call.
    let order = |a: &(&[u8], _), b: &(&[u8], _)| a.0.iter().cmp(b.0);
    if parameters.len() > MAX_PARAMETERS || parameters.is_sorted_by(|a, b| order(a, b).is_le()) {
        return key.extend_from_slice(query);
    }
    parameters.sort_by(order);
    for (index, (_, parameter)) in parameters.iter().enumerate() {
        key.push(if index == 0 { b'?' } else { b'&' });
        key.extend_from_slice(parameter);
    }
}

/// Keeps the key UTF-8, for case folding and for lists of keys.
#[cold]
fn escape_stray_bytes(
    key: &mut Vec<u8>,
    start: usize,
    spare: &mut Vec<u8>,
    room: usize,
) -> Result<(), KeyFault> {
    spare.clear();
    spare.extend(key.drain(start..));
    for chunk in spare.utf8_chunks() {
        if key.len() + chunk.valid().len() + 3 * chunk.invalid().len() > room {
            return Err(KeyFault::TooLong);
        }
        key.extend_from_slice(chunk.valid().as_bytes());
        push_escaped(key, chunk.invalid());
    }
    Ok(())
}

fn push_escaped(key: &mut Vec<u8>, bytes: &[u8]) {
    bytes
        .iter()
        .for_each(|byte| key.extend(format!("%{byte:02X}").bytes()));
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
    fn what_a_server_tells_apart_stays_apart() {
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
