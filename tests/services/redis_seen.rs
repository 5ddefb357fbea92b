//! The seen store in Redis.

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;

use extdedup::SeenSet;

use crate::server::{Redis, free_port, wait_until};
use crate::{Folder, Live, Outcome, lines, u32s};

fn sha1(text: &str) -> String {
    Outcome::of(
        Command::new("sha1sum")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped()),
        text.as_bytes(),
    )
    .text()[..40]
        .into()
}

#[test]
fn other_clients_agree_with_us() {
    let redis = Redis::new("");
    let folder = &redis.folder;
    let url = redis.url("crawl");
    let long = "long ".repeat(100);
    redis.cli(&format!("sadd crawl {} {}", sha1("theirs"), sha1("7")));
    assert_eq!(
        folder
            .pipe(
                &format!("--seen {url}"),
                format!("theirs\nours\nours\n{long}\n")
            )
            .text(),
        format!("ours\n{long}\n")
    );
    assert_eq!(
        folder
            .pipe(&format!("--seen {url} --format u32"), u32s([8, 7]))
            .bytes(),
        u32s([8])
    );
    folder
        .pipe(&format!("--seen {url} --format ipv4"), "10.0.0.1\n")
        .bytes();
    for key in ["ours", "8", "10.0.0.1", &long] {
        assert_eq!(redis.cli(&format!("sismember crawl {}", sha1(key))), "1");
    }
    assert_eq!(redis.cli("keys *"), "crawl");

    assert_eq!(
        folder
            .pipe(&format!("seen check {url}"), "\n".repeat(9000) + "6\n7\n")
            .text(),
        "7\n"
    );
    folder
        .pipe(&format!("seen forget {url}"), "theirs\n")
        .bytes();
    assert_eq!(
        folder
            .pipe(&format!("seen check -v {url}"), "theirs\nours\ntheirs\n")
            .text(),
        "theirs\ntheirs\n"
    );
    assert!(
        folder
            .run(&format!("seen info --json {url}"))
            .text()
            .contains("\"keys\": 5")
    );
    assert!(
        folder
            .run(&format!("seen export {url}"))
            .text()
            .contains(&format!("{}\n", sha1("ours")))
    );
    folder.run(&format!("seen verify {url}")).bytes();
    redis.cli("sadd crawl stray");
    folder
        .run(&format!("seen verify {url}"))
        .fails(1, &["stray"]);
    redis.cli("set plain 1");
    folder
        .pipe(&format!("--seen {}", redis.url("plain")), "a\n")
        .fails(1, &["another key"]);
}

#[test]
fn each_key_comes_from_exactly_one_process_within_the_minimum_cap() {
    let redis = Redis::new("");
    let run = |first: u64| {
        let folder = Folder::new().with("a.txt", lines(first..60_000));
        let url = redis.url("k");
        let written = folder
            .run(&format!("a.txt --seen {url} -S 16M --stats stats.json"))
            .text();
        assert!(folder.stat("peak_rss_bytes") <= 16 << 20);
        written
    };
    let written = std::thread::scope(|scope| {
        [0, 1, 2, 20_000]
            .map(|first| scope.spawn(move || run(first)))
            .map(|run| run.join().unwrap())
    });
    let mut all: Vec<u64> = written
        .concat()
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    all.sort_unstable();
    assert!(all.into_iter().eq(0..60_000));
}

#[test]
fn the_keys_of_a_stalled_run_are_seen_until_it_dies() {
    let redis = Redis::new("");
    let many: String = (0..3000).map(|number| format!("{number:0900}\n")).collect();
    let folder = Folder::new().with("many.txt", &many);
    let run = format!("many.txt --seen {}", redis.url("k"));
    let mut stalled = Live::new(&folder, &run);
    stalled.send("");
    assert_eq!(folder.run(&run).text(), "");
    drop(stalled);
    assert!(folder.run(&run).text() == many);
}

#[test]
fn a_lost_answer_never_turns_a_new_key_into_a_seen_one() {
    let redis = Redis::new("");
    let (port, losses) = redis.behind_lossy_relay(3);
    let url = format!("redis://127.0.0.1:{port}?key=k");
    assert_eq!(
        redis
            .folder
            .pipe(&format!("--seen {url}"), lines(0..20_000))
            .text(),
        lines(0..20_000)
    );

    let set = SeenSet::open(url).unwrap();
    assert!((20_000..20_020).all(|id| set.add(id).unwrap() && !set.add(id).unwrap()));
    let claim = set.claim_many(["a", "7", "b"]).unwrap();
    assert_eq!(claim.are_new(), [true, false, true]);
    assert!(set.contains("a").unwrap() && !set.claim("a").unwrap().is_new());
    claim.release().unwrap();
    assert!(set.add("a").unwrap() && losses.load(Relaxed) > 20);
    assert_eq!(redis.cli("scard k"), "20021");
}

#[test]
fn a_password_is_used_and_never_shown() {
    let redis = Redis::new("--requirepass s@cret");
    let run = |password: &str| {
        redis.folder.pipe(
            &format!(
                "--seen redis://{password}127.0.0.1:{}/3?key=k --progress always",
                redis.port
            ),
            "a\n",
        )
    };
    for (password, status, words) in [
        ("", 1, "password"),
        (":wr0ng@", 1, "password"),
        (":s%40cret@", 0, "new store"),
    ] {
        let message = run(password).fails(status, &[words]);
        assert!(
            !message.contains("wr0ng") && !message.contains("cret"),
            "{message}"
        );
    }
    assert_eq!(redis.cli("-a s@cret --no-auth-warning -n 3 scard k"), "1");
    let socket = format!(
        "--seen redis+unix://{}?key=k&db=3&pass=s%40cret",
        redis.folder.path("socket").display()
    );
    assert_eq!(redis.folder.pipe(&socket, "a\nb\n").text(), "b\n");
}

#[test]
fn tls_needs_a_trusted_certificate() {
    let folder = Folder::new();
    let port = free_port();
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate \
        -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    assert!(
        Command::new("openssl")
            .args(request.split(' '))
            .current_dir(folder.0.path())
            .output()
            .unwrap()
            .status
            .success()
    );
    let redis = Redis::in_folder(
        folder,
        &format!(
            "--tls-port {port} --tls-cert-file certificate --tls-key-file key --tls-auth-clients no"
        ),
    );
    let mut command = redis.folder.command(&format!(
        "--seen rediss://127.0.0.1:{port}?key=k -S 16M --stats stats.json"
    ));
    Outcome::of(&mut command, b"a\n").fails(1, &["certificate"]);
    let many = lines(0..200_000);
    assert!(
        Outcome::of(command.env("SSL_CERT_FILE", "certificate"), many.as_bytes()).text() == many
    );
    assert!(redis.folder.stat("peak_rss_bytes") <= 16 << 20);
}

#[test]
fn any_node_of_a_cluster_works() {
    let nodes = Redis::cluster();
    for key in ["a", "b", "c", "{tag}d", "odd}e"] {
        for (index, node) in (0..).zip(&nodes) {
            let folder = &node.folder;
            let url = node.url(key);
            assert_eq!(
                folder
                    .pipe(&format!("--seen {url}"), lines(0..index + 1))
                    .text(),
                lines([index])
            );
            assert_eq!(
                folder
                    .run(&format!("seen export {url}"))
                    .text()
                    .lines()
                    .count() as u64,
                index + 1
            );
            folder.run(&format!("seen info {url}")).bytes();
        }
    }
}

#[test]
fn names_that_differ_are_different_sets() {
    let redis = Redis::new("");
    for key in ["c++", "c%20%20", "c%231", "c%232"] {
        assert_eq!(
            redis
                .folder
                .pipe(&format!("--seen {}", redis.url(key)), "a\n")
                .text(),
            "a\n"
        );
    }
    assert_eq!([redis.cli("scard c++"), redis.cli("scard c#1")], ["1", "1"]);
    redis
        .folder
        .pipe(&format!("--seen {}", redis.url("c#1")), "a\n")
        .fails(2, &["%23"]);
    assert_eq!(redis.cli("dbsize"), "4");
}

#[test]
fn a_set_whose_members_are_not_digests_is_refused_and_left_alone() {
    let redis = Redis::new("");
    for member in [
        "1",
        "https://example.com/",
        &sha1("a").to_uppercase(),
        &"ab".repeat(32),
    ] {
        redis.cli("del k");
        redis.cli(&format!("sadd k {member} {}", sha1("b")));
        for command in ["--seen", "seen add", "seen check", "seen forget"] {
            redis
                .folder
                .pipe(&format!("{command} {}", redis.url("k")), "b\nc\n")
                .fails(1, &[member]);
        }
        assert_eq!([redis.cli("scard k"), redis.cli("dbsize")], ["2", "1"]);
    }
}

#[test]
fn a_server_that_could_evict_the_set_is_refused() {
    let redis = Redis::new("");
    let run = |key: &str| {
        redis
            .folder
            .pipe(&format!("--seen {}", redis.url(key)), "a\n")
    };
    redis.cli(&format!("sadd expiring {}", sha1("b")));
    redis.cli("expire expiring 1000");
    for (limit, policy, key, is_refused) in [
        ("50mb", "allkeys-lru", "k", true),
        ("50mb", "allkeys-random", "k", true),
        ("50mb", "volatile-lru", "expiring", true),
        ("50mb", "volatile-lru", "k", false),
        ("50mb", "noeviction", "expiring", false),
        ("0", "allkeys-lfu", "k", false),
    ] {
        redis.cli(&format!("config set maxmemory {limit}"));
        redis.cli(&format!("config set maxmemory-policy {policy}"));
        if is_refused {
            run(key).fails(1, &["maxmemory-policy", policy, "evictable=yes"]);
            run(&format!("{key}&evictable=yes")).bytes();
        } else {
            run(key).bytes();
        }
    }
}

#[test]
fn a_set_that_vanishes_is_an_error_unless_it_may_expire_or_be_evicted() {
    let redis = Redis::new("");
    let open = |key: &str| {
        let set = SeenSet::open(redis.url(key)).unwrap();
        set.add("a").unwrap();
        set
    };
    let set = open("k");
    let evictable = open("k&evictable=yes");
    redis.cli("flushall");
    for outcome in [set.contains("a"), set.add("a"), set.forget("a")] {
        assert!(outcome.unwrap_err().to_string().contains("vanished"));
    }
    assert!(redis.cli("dbsize") == "0" && evictable.add("a").unwrap());

    let set = open("k");
    let other = open("k");
    assert!(other.forget("a").unwrap() && set.add("a").unwrap());
    redis.cli("del k");
    assert!(set.add("a").is_err());

    let set = open("k");
    redis.cli("expire k 1000");
    assert!(set.contains("a").unwrap());
    redis.cli("expire k 0");
    assert!(set.add("a").unwrap());
}

#[test]
fn an_export_is_whole_or_fails() {
    let mut redis = Redis::new("");
    redis
        .folder
        .pipe(&format!("seen add {}", redis.url("k")), lines(0..60_000))
        .bytes();
    // The export blocks on its full pipe while `meanwhile` runs. Gives the number of keys.
    let mut export = |meanwhile: fn(&mut Redis)| {
        let mut command = redis
            .folder
            .command(&format!("seen export {}", redis.url("k")));
        let mut child = command.spawn().unwrap();
        child
            .stdout
            .as_mut()
            .unwrap()
            .read_exact(&mut [0; 41])
            .unwrap();
        meanwhile(&mut redis);
        let output = child.wait_with_output().unwrap();
        match output.status.code() {
            Some(0) => Ok(1 + output.stdout.len() / 41),
            _ => Err(String::from_utf8(output.stderr).unwrap()),
        }
    };
    assert_eq!(
        export(|redis| _ = redis.cli("client kill type normal")),
        Ok(60_000)
    );
    assert!(
        export(Redis::restart)
            .unwrap_err()
            .contains("run the command again")
    );
    let without_info = export(|redis| {
        redis.cli("acl setuser default -info");
        redis.restart();
    });
    assert!(without_info.unwrap_err().contains("run the command again"));
    assert!(
        export(|redis| _ = redis.cli("del k"))
            .unwrap_err()
            .contains("vanished")
    );
}

#[test]
fn a_failover_or_a_long_script_is_waited_for() {
    let redis = Redis::new("--lua-time-limit 10");
    // A primary that never answers.
    let primary = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let follow = format!(
        "replicaof 127.0.0.1 {}",
        primary.local_addr().unwrap().port()
    );
    let run = |key: &str| {
        let url = format!("redis://127.0.0.1:{}/1?key={key}", redis.port);
        assert_eq!(
            redis.folder.pipe(&format!("--seen {url}"), "a\n").text(),
            "a\n"
        );
    };
    for (code, serves_stale_data) in [("READONLY", "yes"), ("MASTERDOWN", "no")] {
        redis.cli(&format!(
            "config set replica-serve-stale-data {serves_stale_data}"
        ));
        redis.cli(&follow);
        std::thread::scope(|scope| {
            scope.spawn(|| run(code));
            wait_until(|| redis.errors(code) > 0);
            redis.cli("replicaof no one");
        });
    }
    let script =
        "local start = redis.call('TIME')[1] while redis.call('TIME')[1] - start < 2 do end";
    std::fs::write(redis.folder.path("script"), script).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| redis.cli(&format!("--eval {}", redis.folder.path("script").display())));
        wait_until(|| redis.cli("ping").contains("BUSY"));
        run("busy");
    });
}

#[test]
fn the_documented_rights_are_enough() {
    let redis = Redis::new("");
    let [writer, reader] =
        ["set-writer", "set-reader"].map(|user| redis.documented_user(user, "crawl"));
    let run = |command: &str, input: &str| redis.folder.pipe(command, input);
    assert_eq!(run(&format!("--seen {writer}"), "a\n").text(), "a\n");
    run(&format!("seen forget {writer}"), "a\n").bytes();
    run(&format!("seen add {writer}"), "b\n").bytes();
    let set = SeenSet::open(&writer).unwrap();
    let claim = set.claim("c").unwrap();
    wait_until(|| redis.cli("info commandstats").contains("hrandfield"));
    claim.release().unwrap();
    for url in [&writer, &reader] {
        assert_eq!(run(&format!("seen check {url}"), "a\nb\n").text(), "b\n");
        assert_eq!(
            run(&format!("--seen {url} --dry-run"), "a\nb\n").text(),
            "a\n"
        );
        assert_eq!(
            run(&format!("seen export {url}"), "").text(),
            sha1("b") + "\n"
        );
        run(&format!("seen verify {url}"), "").bytes();
        run(&format!("seen info {url}"), "").bytes();
    }
    run(&format!("--seen {reader}"), "a\n").fails(1, &["ACL LOG"]);
    redis.cli("config set maxmemory 50mb maxmemory-policy allkeys-lru");
    for url in [&writer, &reader] {
        run(&format!("seen check {url}"), "a\n").fails(1, &["maxmemory-policy"]);
    }
}

#[test]
fn a_call_that_fails_leaves_its_keys_new() {
    let redis = Redis::new("");
    let [set, other] = [0, 1].map(|_| SeenSet::open(redis.url("crawl")).unwrap());
    for count in [5, 30_000] {
        let mut claim = set.claim_many(0..count).unwrap();
        for part in 0..5 {
            claim.extend(part * count..(part + 1) * count).unwrap();
        }
        redis.cli("config set maxmemory 1");
        assert!(claim.commit().is_err());
        redis.cli("config set maxmemory 0");
        assert!(!other.contains_many(0..5 * count).unwrap().contains(&true));
        assert!(!set.add_many(0..5 * count).unwrap().contains(&false));
        set.forget_many(0..5 * count).unwrap();
    }
}

#[test]
fn a_check_answers_for_repeated_keys_with_zero_bytes() {
    let redis = Redis::new("");
    let url = redis.url("k");
    let known = "a\na\0\0\0\0\0\0\0\0\0\0\n";
    redis
        .folder
        .pipe(&format!("seen add {url} --raw"), known)
        .bytes();
    let asked = format!("{known}a\0\nb\n").repeat(2000);
    let checked = redis.folder.pipe(&format!("seen check {url} --raw"), asked);
    assert_eq!(checked.text(), known.repeat(2000));
}
