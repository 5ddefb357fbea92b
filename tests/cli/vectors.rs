//! Every instruction set gives the same output, and stores the same bytes in stores and filters.

use crate::manual::{example_folder, shell};

#[test]
fn outputs_and_stored_files_are_the_same() {
    let folder = example_folder();
    shell(
        &folder,
        "for name in a.u32 a.u64 a.txt a.csv a.jsonl; do
        extdedup generate --count 50k -o $name; done; extdedup a.u64 -o ids.txt",
    );
    let results = ["portable", "avx2", "best"].map(|level| {
        let script = format!(
            "export EXTDEDUP_SIMD={level}; rm -f blocked counting
            extdedup a.u32; extdedup a.u32 --output-format ipv4 | extdedup --format ipv4
            extdedup --format decimal ids.txt; extdedup a.txt -i --url --order sorted
            extdedup a.csv -k url -c; extdedup a.jsonl --order sorted
            for kind in blocked counting; do
                extdedup bloom create $kind --kind $kind --capacity 50k
                extdedup bloom add $kind a.txt; extdedup bloom check $kind a.csv -k id; cat $kind
            done
            extdedup seen add s a.txt; extdedup seen verify s; extdedup seen check s a.txt"
        );
        shell(&folder, &script)
    });
    assert!(results[0].len() > 1 << 20 && results[0] == results[1] && results[1] == results[2]);
}
