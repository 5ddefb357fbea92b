//! The manual's examples with Redis.

use crate::common::manual::{example_folder, examples, shell};
use crate::server::Redis;

#[test]
fn the_examples_run_on_a_local_server() {
    let redis = Redis::new("");
    let folder = example_folder();
    let examples = Vec::from_iter(
        examples("sh")
            .into_iter()
            .filter(|text| text.contains("redis://")),
    );
    assert_eq!(examples.len(), 2);
    for example in examples {
        let (before, address) = example.split_once("redis://").unwrap();
        let rest = address
            .split_once(":6379")
            .filter(|(_, rest)| !rest.contains("://"))
            .unwrap()
            .1;
        shell(
            &folder,
            &format!("{before}redis://127.0.0.1:{}{rest}", redis.port),
        );
    }
    assert_ne!(redis.cli("scard crawl"), "0");
}
