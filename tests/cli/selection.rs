//! Side files of other formats than the input's, and appending.

use crate::{Folder, lines, u32s};

#[test]
fn a_side_file_is_read_by_its_own_extension() {
    let folder = Folder::new()
        .with("people.csv", "id,name\n1,Eva\n2,Max\n3,Ida\n")
        .with("ids.bin", u32s([3, 2]))
        .with("orders.jsonl", "{\"by\":1}\n{\"by\":\"2\"}\n{}\n")
        .with("pairs.txt", "EVA\t1\r\n")
        .with("wide.txt", "2\n99999999999\n");
    assert_eq!(
        folder.run("people.csv -k id --except ids.bin").text(),
        "id,name\n1,Eva\n"
    );
    assert_eq!(
        folder
            .run("people.csv -k id --intersect orders.jsonl --other-key by")
            .text(),
        "id,name\n1,Eva\n2,Max\n"
    );
    assert_eq!(
        folder
            .run("people.csv -k name,id -i --intersect pairs.txt")
            .text(),
        "id,name\n1,Eva\n"
    );
    assert_eq!(
        folder
            .run("ids.bin --except orders.jsonl --other-key by")
            .bytes(),
        u32s([3])
    );
    assert_eq!(
        folder
            .run("ids.bin --except wide.txt --order input")
            .bytes(),
        u32s([3])
    );
    let folder = folder
        .with("bare.csv", "2\n3\n")
        .with("commas.txt", "Eva,1\n");
    assert_eq!(folder.run("ids.bin --except bare.csv").bytes(), b"");
    folder
        .run("people.csv -k name,id --except commas.txt")
        .fails(1, &["commas.txt", "tab"]);
    folder
        .pipe("--except people.csv", "Eva\n")
        .fails(1, &["people.csv", "--other-key"]);
    folder
        .run("people.csv -k id --except orders.jsonl")
        .fails(1, &["orders.jsonl", "\"by\""]);
    folder
        .run("ids.bin --except people.csv --other-key name")
        .fails(1, &["people.csv:2", "Eva"]);
}

#[test]
fn what_is_appended_is_known_to_the_next_run() {
    let folder = Folder::new()
        .with("a.csv", "id,v\n1,a\n")
        .with("b.csv", "id,v\n1,b\n2,c\n")
        .with("c.csv", "w,id\nd,3\n");
    for (file, contents) in [("all.csv", "id,v\n1,a\n2,c\n"), ("keys.txt", "1\n2\n")] {
        folder
            .run(&format!("a.csv -k id --append-to {file} -o new-{file}.csv"))
            .bytes();
        assert_eq!(
            folder
                .run(&format!("b.csv -k id --append-to {file}"))
                .text(),
            "id,v\n2,c\n"
        );
        assert_eq!(folder.text(file), contents);
    }
    folder
        .run("c.csv -k id --append-to all.csv")
        .fails(1, &["header"]);
}

#[test]
fn a_failed_run_appends_nothing_that_it_did_not_deliver() {
    let folder = Folder::new().with("all.txt", "1\n");
    let input = lines(0..200_000) + "oops\n";
    folder
        .pipe(
            "--format decimal --order input --append-to all.txt -o new.txt",
            input,
        )
        .fails(1, &["oops"]);
    assert_eq!(folder.text("all.txt"), "1\n");
}

#[test]
fn runs_that_append_at_once_write_each_key_once() {
    let text = lines(0..50_000);
    let folder = Folder::new().with("a.txt", &text);
    let written: String = std::thread::scope(|scope| {
        let runs = [(); 4].map(|()| scope.spawn(|| folder.run("a.txt --append-to all.txt").text()));
        runs.map(|run| run.join().unwrap()).concat()
    });
    assert!(written == text && folder.text("all.txt") == text);
}

#[test]
fn ignored_case_does_not_decide_the_order_of_an_objects_members() {
    let first = r#"{"B":1,"a":2,"Я":3,"б":4}"#;
    let second = r#"{"я":3,"b":1,"\u0041":2,"Б":4}"#;
    let output = Folder::new()
        .pipe("--format jsonl -i", format!("{first}\n{second}\n"))
        .text();
    assert_eq!(output, format!("{first}\n"));
}
