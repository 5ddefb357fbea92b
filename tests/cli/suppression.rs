//! A file to except suppresses its keys, or the run says why it cannot.

use crate::Folder;

fn users() -> Folder {
    Folder::new()
        .with(
            "users.csv",
            "name,email\nAnn,a@x.org\nBo,b@x.org\nCy,c@x.org\n",
        )
        .with("users.txt", "a@x.org\nb@x.org\nc@x.org\n")
}

#[test]
fn lists_work_without_options_in_each_format() {
    for (name, list) in [
        ("list.csv", "a@x.org\nb@x.org\n"),
        ("list.json", r#"["a@x.org", "b@x.org"]"#),
    ] {
        let run = users()
            .with(name, list)
            .run(&format!("users.csv -k email --except {name}"));
        assert_eq!(run.text(), "name,email\nCy,c@x.org\n", "{name}");
    }
}

#[test]
fn a_list_that_cannot_match_is_refused_with_options_that_work() {
    for (name, list, options) in [
        (
            "quoted.txt",
            "email\n\"a@x.org\"\n\"b@x.org\"\n",
            "--other-format csv",
        ),
        ("dated.txt", "a@x.org 2024\nb@x.org 2024\n", "--other-key 1"),
        (
            "commented.txt",
            "# export\nid,to\n1,a@x.org\n2,b@x.org\n",
            "--other-format csv --other-key to",
        ),
        (
            "array.txt",
            "[\n  \"a@x.org\",\n  \"b@x.org\"\n]\n",
            "--other-format json",
        ),
        (
            "objects.txt",
            "{\"to\":\"a@x.org\"}\n{\"to\":\"b@x.org\"}\n",
            "--other-format json --other-key to",
        ),
        (
            "objects.jsonl",
            "{\"to\":\"a@x.org\"}\n{\"to\":\"b@x.org\"}\n",
            "--other-key to",
        ),
        (
            "wrapped.json",
            r#"{"to":["a@x.org","b@x.org"]}"#,
            "--records to",
        ),
        (
            "nameless",
            "Ann,a@x.org\nBo,b@x.org\n",
            "--other-format csv --other-key 2",
        ),
        (
            "ragged.csv",
            "a@x.org\nb@x.org,spam\ny@x.org,spam\nz@x.org,spam\n",
            "--other-key 1",
        ),
        (
            "orders.csv",
            "#1,a@x.org\n#2,b@x.org\n3,z@x.org\n",
            "--other-key 2",
        ),
    ] {
        let folder = users().with(name, list);
        let named = Vec::from_iter(options.split(' ').filter(|word| word.starts_with("--")));
        folder
            .run(&format!("users.txt --except {name}"))
            .fails(1, &named);
        assert_eq!(
            folder
                .run(&format!("users.txt --except {name} {options}"))
                .text(),
            "c@x.org\n",
            "{name}"
        );
    }
}

#[test]
fn keys_in_two_encodings_are_refused() {
    let folder = Folder::new()
        .with("utf8.txt", "Müller\n")
        .with("latin1.txt", b"M\xFCller\n");
    folder
        .run("utf8.txt --except latin1.txt")
        .fails(1, &["latin1.txt", "--other-encoding"]);
    folder
        .run("latin1.txt --except utf8.txt")
        .fails(1, &["--encoding"]);
    assert_eq!(
        folder.run("utf8.txt --except latin1.txt --raw").text(),
        "Müller\n"
    );
}

#[test]
fn columns_are_matched_by_names_that_look_like_values() {
    for (input, side, options) in [
        ("n,2023,2024\nAnn,1,2\n", "n,2024,2023\nAnn,2,1\n", ""),
        ("0,1\n5,6\n", "1,0\n6,5\n", "--header"),
        ("name,note\nBo,note\n", "note,name\nnote,Bo\n", ""),
    ] {
        let folder = Folder::new().with("a.csv", input).with("b.csv", side);
        let output = folder
            .run(&format!("a.csv --except b.csv {options}"))
            .text();
        assert_eq!(Some(&*output), input.split_inclusive('\n').next());
    }
}

#[test]
fn a_first_row_that_may_be_a_record_is_not_let_through_as_a_header() {
    let folder = Folder::new()
        .with("names.csv", "ann\nbo\n")
        .with("all.txt", "cy\nbo\nANN\n");
    folder
        .run("names.csv -i --except all.txt -o out.csv")
        .fails(1, &["all.txt", "--no-header"]);
    assert_eq!(
        folder
            .run("names.csv -i --except all.txt --no-header")
            .text(),
        ""
    );
    assert_eq!(
        folder.run("names.csv -i --except all.txt --header").text(),
        "ann\n"
    );
    folder.run("seen add store names.csv -i").bytes();
    assert_eq!(folder.run("all.txt -i --seen store").text(), "cy\n");
}

#[test]
fn ids_that_pandas_wrote_as_floats_are_refused() {
    let folder = Folder::new()
        .with("ints.csv", "id,name\n1,Ann\n2,Bo\n")
        .with("floats.csv", "id,name\n1.0,Ann\n,Cy\n3.0,Di\n")
        .with("prices.csv", "id,name\n1.0,Ann\n2.5,Cy\n3.0,Di\n");
    for job in [
        "ints.csv -k id --except floats.csv",
        "floats.csv -k id --intersect ints.csv",
        "ints.csv --except floats.csv",
        "ints.csv floats.csv -k id",
    ] {
        folder.run(job).fails(1, &["7.0", "Int64", "--raw"]);
        folder.run(&format!("{job} --raw")).bytes();
    }
    assert_eq!(
        folder.run("ints.csv -k id --except prices.csv").text(),
        folder.text("ints.csv")
    );
}

#[test]
fn tables_in_two_encodings_are_refused() {
    let folder = Folder::new()
        .with("a.csv", "name\nMüller\n")
        .with("b.csv", b"name\nM\xFCller\n");
    folder
        .run("a.csv b.csv -k name")
        .fails(1, &["b.csv", "iconv", "--raw"]);
    assert_eq!(
        folder.run("a.csv b.csv -k name --raw").bytes(),
        b"name\nM\xC3\xBCller\nM\xFCller\n"
    );
}

#[test]
fn keyless_does_not_excuse_a_list_without_the_key() {
    let late = "{}\n".repeat(20_000) + "{\"email\":\"a@x.org\"}\n";
    let folder = users()
        .with("to.jsonl", "{\"to\":\"a@x.org\"}\n")
        .with("late.jsonl", late);
    let job = "users.csv -k email --keyless drop --except";
    folder
        .run(&format!("{job} to.jsonl"))
        .fails(1, &["to.jsonl", "--other-key"]);
    for list in ["to.jsonl --other-key to", "late.jsonl"] {
        assert!(!folder.run(&format!("{job} {list}")).text().contains("Ann"));
    }
}

#[test]
fn addresses_pasted_on_one_line_are_refused() {
    let folder = users().with("list.txt", "a@x.org, b@x.org\n");
    folder
        .run("users.txt --except list.txt")
        .fails(1, &["list.txt", "\",\""]);
}
