//! Bloom filters in Redis.

use std::sync::atomic::Ordering::Relaxed;

use extdedup::{BloomFilter, BloomKind, BloomOptions};

use crate::lines;
use crate::server::Redis;

#[test]
fn redis_holds_the_bytes_that_a_file_does() {
    let redis = Redis::new("");
    for (kind, capacity) in [("blocked", 500), ("counting", 9000)] {
        let folder = &redis.folder;
        let url = redis.url(kind);
        for filter in [kind, &url] {
            folder
                .run(&format!(
                    "bloom create {filter} --capacity {capacity} --kind {kind} --error-rate 1e-5"
                ))
                .bytes();
            folder
                .run(&format!("bloom create {filter} --capacity 5"))
                .fails(1, &["exists"]);
            std::fs::write(folder.path("keys"), lines((0..8000).chain([7; 20]))).unwrap();
            folder.run(&format!("bloom add {filter} keys -j 1")).bytes();
            assert_eq!(
                folder
                    .pipe(&format!("--bloom {filter}"), lines(7990..8010))
                    .text(),
                lines(8000..8010)
            );
            if kind == "counting" {
                folder
                    .pipe(
                        &format!("bloom remove {filter}"),
                        lines((0..4000).chain([7; 20])),
                    )
                    .bytes();
                assert_eq!(
                    folder
                        .pipe(&format!("bloom check {filter}"), lines(0..4001))
                        .text(),
                    "7\n4000\n"
                );
            }
        }
        folder.run(&format!("bloom merge -o copy {url}")).bytes();
        assert!(folder.bytes("copy") == folder.bytes(kind), "{kind}");
    }
    redis.cli("del {blocked}:1:0");
    redis
        .folder
        .pipe(&format!("bloom check {}", redis.url("blocked")), "1\n")
        .fails(1, &["missing"]);
    redis.cli("del blocked");
    redis
        .folder
        .run(&format!(
            "bloom create {} --capacity 5",
            redis.url("blocked")
        ))
        .bytes();
    assert_eq!(redis.cli("keys {blocked}:?:*"), "{blocked}:0:0");
}

#[test]
fn a_filter_can_be_larger_than_a_redis_string_but_not_than_the_server() {
    let redis = Redis::new("--maxmemory 900mb");
    let folder = &redis.folder;
    let url = redis.url("f");
    folder
        .run(&format!("bloom create {url} --capacity 1e9"))
        .fails(1, &["free"]);
    assert_eq!(redis.cli("dbsize"), "0");
    folder
        .run(&format!("bloom create {url} --capacity 400M"))
        .bytes();
    assert!(redis.cli("strlen {f}:0:17").parse::<u64>().unwrap() > 0);
    folder
        .pipe(
            &format!("bloom add {url} -S 16M --stats stats.json"),
            lines(0..20_000),
        )
        .bytes();
    assert!(folder.stat("peak_rss_bytes") <= 16 << 20);
    assert_eq!(
        folder
            .pipe(&format!("bloom check {url}"), lines(10_000..30_000))
            .text(),
        lines(10_000..20_000)
    );
}

#[test]
fn each_key_is_new_to_exactly_one_client_even_if_answers_are_lost() {
    let redis = Redis::new("");
    let (port, losses) = redis.behind_lossy_relay(5);
    let mut options = BloomOptions::default();
    options.kind = BloomKind::Counting;
    options.error_rate = 1e-9;
    let filter = BloomFilter::create(redis.url("f"), 3000, options).unwrap();
    let relay_url = format!("redis://127.0.0.1:{port}?key=f");
    let add = |url: &str| {
        let client = BloomFilter::open(url).unwrap();
        (0..20)
            .flat_map(|batch| client.add_many(batch * 10..batch * 10 + 10).unwrap())
            .filter(|&is_new| is_new)
            .count()
    };
    let new_counts = std::thread::scope(|scope| {
        [relay_url, redis.url("f"), redis.url("f")]
            .map(|url| scope.spawn(move || add(&url)))
            .map(|client| client.join().unwrap())
    });
    assert!(new_counts.iter().sum::<usize>() == 200 && losses.load(Relaxed) > 3);
    // Each of the three clients has added each key once, so the third removal empties the filter.
    for is_left in [true, true, false] {
        filter.remove_many(0..200).unwrap();
        assert_eq!(filter.contains_many(0..200).unwrap(), [is_left; 200]);
    }
}

#[test]
fn any_node_of_a_cluster_works() {
    let nodes = Redis::cluster();
    nodes[0]
        .folder
        .run(&format!(
            "bloom create {} --capacity 100 --error-rate 1e-6",
            nodes[0].url("f")
        ))
        .bytes();
    for (index, node) in (0..).zip(&nodes) {
        let passed = node
            .folder
            .pipe(
                &format!("--bloom {}", node.url("f")),
                lines(0..(index + 1) * 500),
            )
            .text();
        assert_eq!(passed, lines(index * 500..(index + 1) * 500));
    }
}

#[test]
fn an_open_filter_that_is_built_again_gives_an_error_and_no_answer() {
    let redis = Redis::new("");
    let create = |capacity| BloomFilter::create(redis.url("f"), capacity, Default::default());
    for (deleted, new_capacity) in [
        ("f", Some(1000)),
        ("f {f}:0:0", Some(900_000)),
        ("f", Some(10)),
        ("f", None),
    ] {
        redis.cli("flushall");
        let filter = create(1000).unwrap();
        filter.add_many(0..100).unwrap();
        redis.cli(&format!("del {deleted}"));
        let new = new_capacity.map(|capacity| create(capacity).unwrap());
        for outcome in [
            filter.contains(1),
            filter.add(1),
            filter.info().map(|_| true),
        ] {
            assert!(
                outcome
                    .unwrap_err()
                    .to_string()
                    .contains("since it was opened")
            );
        }
        assert!(filter.flush().is_err() && new.is_none_or(|new| !new.contains(1).unwrap()));
    }
}

#[test]
fn a_server_without_room_for_all_of_a_call_gets_none_of_it() {
    let redis = Redis::new("--maxmemory 6mb");
    let filter = BloomFilter::create(redis.url("f"), 1000, Default::default()).unwrap();
    assert!(
        filter
            .add_many(0..3_000_000)
            .unwrap_err()
            .to_string()
            .contains("free")
    );
    assert_eq!(filter.info().unwrap().estimated_keys, 0);
}

#[test]
fn checking_works_on_a_full_server_and_on_a_replica() {
    let redis = Redis::new("");
    let folder = &redis.folder;
    let url = redis.url("f");
    folder
        .run(&format!("bloom create {url} --capacity 1000"))
        .bytes();
    folder.pipe(&format!("bloom add {url}"), "a\n").bytes();
    let primary = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let follow = format!(
        "replicaof 127.0.0.1 {}",
        primary.local_addr().unwrap().port()
    );
    for change in ["config set maxmemory 1", &follow] {
        redis.cli(change);
        assert_eq!(
            folder.pipe(&format!("bloom check {url}"), "a\nb\n").text(),
            "a\n"
        );
    }
}

#[test]
fn the_documented_rights_are_enough() {
    let redis = Redis::new("");
    let [writer, reader] =
        ["filter-writer", "filter-reader"].map(|user| redis.documented_user(user, "ids"));
    let folder = &redis.folder;
    for (kind, capacity) in [("blocked", 100), ("counting", 2000)] {
        redis.cli("del ids");
        let geometry = format!("--capacity {capacity} --kind {kind} --error-rate 1e-6");
        folder
            .run(&format!("bloom create {writer} {geometry}"))
            .bytes();
        folder
            .pipe(&format!("bloom add {writer}"), lines(0..1000))
            .bytes();
        assert_eq!(
            folder.pipe(&format!("--bloom {writer}"), "1\na\n").text(),
            "a\n"
        );
        for url in [&writer, &reader] {
            assert_eq!(
                folder.pipe(&format!("bloom check {url}"), "a\nb\n").text(),
                "a\n"
            );
            folder.run(&format!("bloom info {url}")).bytes();
            folder.run(&format!("bloom merge -o copy {url}")).bytes();
        }
    }
    folder
        .pipe(&format!("bloom remove {writer}"), "a\n")
        .bytes();
    folder
        .pipe(&format!("bloom add {reader}"), "b\n")
        .fails(1, &["ACL LOG"]);
    redis.cli("acl setuser filter-writer -expire");
    folder
        .pipe(&format!("bloom add {writer}"), "b\n")
        .fails(1, &["ACL LOG"]);
    assert_eq!(
        folder
            .pipe(&format!("bloom check {reader}"), "a\nb\n")
            .text(),
        ""
    );
}
