//! Tables in every dialect, with headers or without, alone and together.

use crate::{Folder, lines};

/// The numbers of the rows that `-k key` keeps, where each row starts with its number.
fn kept(name: &str, text: &str, options: &str) -> String {
    let output = Folder::new()
        .with(name, text)
        .run(&format!("{name} -k key {options}"))
        .text();
    output.chars().filter(char::is_ascii_digit).collect()
}

#[test]
fn dialects_are_inferred() {
    for (name, text) in [
        (
            "quoted.tsv",
            "n\tkey\n1\t\"a\nb\"\n2\t\"a\nc\"\n3\t\"a\nb\"\n",
        ),
        ("raw.tsv", "n\tkey\n1\t\"a\n2\t\"a\" b\n3\t\"a\n"),
        (
            "raw-titles.tsv",
            "n\tkey\n1\tHeroes\n2\t\"Heroes\"\n3\tHeroes\n",
        ),
        ("mysql.tsv", "n\tkey\n1\ta\\\nb\n2\ta\\\tb\n3\ta\\\nb\n"),
        ("spaced.csv", "n, key\n1, \"a, b\"\n2, a\n3, \"a\"\n"),
        ("mysql.csv", "n,x,key\n1,\"\\\", \",a\n2,\"\\\\\",b\n3,,a\n"),
        ("paths.csv", "n,x,key\n1,\"C:\\\",a\n2,D:\\,b\n3,,a\n"),
        ("single.csv", "n,x,key\n1,'a,b',c\n2,'a,b',d\n3,x,c\n"),
        (
            "apostrophes.csv",
            "n,key,x\n1,'tis,a\n2,tis,dogs'\n3,'tis,b\n",
        ),
        ("mac.csv", "n,key\r1,\"a\nb\"\r2,a\r3,\"a\nb\"\r"),
        (
            "sep.csv",
            "\"sep=:\"\r\nn:key\r\n1:a,b\r\n2:a,c\r\n3:a,b\r\n",
        ),
        ("misnamed.tsv", "n;key\n1;a\n2;b\n3;a\n"),
        ("commented.tsv", "## \"odd\n#n\tkey\n1\ta\n2\tb\n3\ta\n"),
    ] {
        assert_eq!(kept(name, text, ""), "12", "{name}");
    }
    assert_eq!(
        kept(
            "hive.csv",
            "n\x01key\n1\x01\"\n2\x01b\n3\x01\"\n",
            r"-t \001 --quote none"
        ),
        "12"
    );
    assert_eq!(
        kept(
            "a.csv",
            "n,key\n1,~a,b~\n2,a^,c\n3,a^,b\n",
            "--quote ~ --escape ^"
        ),
        "12"
    );
}

#[test]
fn a_late_row_that_contradicts_the_dialect_stops_the_run() {
    for (name, late, options) in [
        ("a.csv", "1,\"say \\\"a\\\", b\",c\n", "--escape \\"),
        ("a.csv", "1,a\\,b,c\n", "--escape \\"),
        ("a.csv", "1,a,b\\\nc\n", "--escape \\"),
        ("a.csv", "1,'a,b',c\n", "--quote '"),
        ("a.csv", "1,a,'b\nc'\n", "--quote '"),
        ("a.tsv", "1\t\"Big Al\" Smith\tc\n", "--quote none"),
        ("a.tsv", "1\t\"Heroes\"\tc\n", "--quote none"),
    ] {
        let separator = if name == "a.csv" { "," } else { "\t" };
        let text = format!("n,x,key\n{}", "0,plain,plain\n".repeat(20_000)).replace(',', separator);
        let folder = Folder::new().with(name, text + late);
        folder
            .run(&format!("{name} -k key -o out"))
            .fails(1, &[":2000", "--quote", "--escape"]);
        assert!(
            folder
                .run(&format!("{name} -k key {options}"))
                .text()
                .ends_with(late),
            "{late}"
        );
    }
}

#[test]
fn the_summary_says_what_was_inferred() {
    let folder = Folder::new().with("a.csv", "1;'a;b'\r2;'c'\r");
    folder
        .run("a.csv --progress always")
        .fails(0, &["\";\"", "quote \"'\"", "end in CR", "no header"]);
}

#[test]
fn a_key_never_comes_twice_because_a_row_is_taken_for_a_header() {
    let run =
        |options: &str, text: &str| Folder::new().pipe(&format!("--format csv {options}"), text);
    assert_eq!(
        run("--order sorted", "7,a\n3,b\n7,a\n").text(),
        "3,b\n7,a\n"
    );
    assert_eq!(
        run("--order sorted --header", "7,a\n3,b\n").text(),
        "7,a\n3,b\n"
    );
    assert_eq!(
        run("-k 1 -c", "Ann,Oslo\nBo,Oslo\nAnn,Bern\n").text(),
        "Ann,Oslo,2\nBo,Oslo,1\n"
    );
    assert_eq!(
        run("-k id", "id,n\n1,a\n\u{FEFF}id,n\nid,b\n").text(),
        "id,n\n1,a\nid,b\n"
    );
    assert_eq!(run("-k word", "word\nword\nword\n").text(), "word\nword\n");

    let far_down = format!("Ann,Oslo\n{}ANN,Bern\n", "Bo,Rome\n".repeat(30));
    assert_eq!(run("-k 1 -i", &far_down).text(), "Ann,Oslo\nBo,Rome\n");
    run("-k 1 -i --keep last", &far_down).fails(1, &[":32", "--no-header"]);
    assert!(
        run("-k 1 -i --header", &far_down)
            .text()
            .ends_with("ANN,Bern\n")
    );

    let long = format!("{},1\n", "x".repeat(700_000));
    assert!(run("--no-header -k 2", &format!("{long}y,1\n")).text() == long);
}

#[test]
fn suppression_lists_match_however_they_are_saved() {
    let folder = Folder::new().with("a.csv", "name,city\nAnn,Oslo\nBo,Rome\nCy,Bern\n");
    let except = |name: &str, text: &str, options: &str| {
        std::fs::write(folder.path(name), text).unwrap();
        folder.run(&format!("a.csv --except {name} {options}"))
    };
    for (name, text, options) in [
        ("bare.csv", "Ann\nBo\n", "-k name --other-key 1"),
        ("bare-rows.csv", "Ann,Oslo\nBo,Rome\n", ""),
        ("reordered.tsv", "City\tName\nOslo\tAnn\nRome\tBo\n", ""),
        ("reordered.csv", "city;name\nOslo;Ann\nRome;Bo\n", "-k 1"),
        ("table.txt", "id\tname\n1\tAnn\n2\tBo\n", "-k name"),
        (
            "table.txt",
            "id,who\n1,Ann\n2,Bo\n",
            "-k name --other-key who",
        ),
        (
            "table.txt",
            "1,Ann\n2,Bo\n",
            "-k name --other-format csv --other-key 2",
        ),
        (
            "json.txt",
            "{\"name\":\"Ann\"}\n{\"name\":\"Bo\"}\n",
            "-k name",
        ),
        ("mac.txt", "Ann\rBo\r", "-k name"),
    ] {
        assert_eq!(
            except(name, text, options).text(),
            "name,city\nCy,Bern\n",
            "{text:?}"
        );
    }
    except("table.txt", "1,Ann\n2,Bo\n", "-k name").fails(1, &["table.txt", "--other-format"]);
    except("table.txt", "1,Ann\n2,Bo\n", "-k name --other-format lines").bytes();
    except("table.txt", "Ann,Oslo\n", "").fails(1, &["table.txt", "--other-format"]);
    except("wider.csv", "name,city,age\nAnn,Oslo,7\n", "")
        .fails(1, &["wider.csv", "\"age\"", "-k"]);
}

#[test]
fn tables_are_joined_by_the_names_of_their_columns() {
    let folder = Folder::new()
        .with("empty.csv", "")
        .with("a.csv", "id,name\r\n2,Bo\r\n")
        .with(
            "b.tsv",
            "NAME\tid\n\"Lee, \"\"Ann\"\"\"\t1\nBo\t2\n\\N\t3\n\"NULL\"\t4\n",
        )
        .with("c.csv", "city\nOslo\n")
        .with("part.csv", "5,Di\n2,Bo\n");
    let rows = [
        "1,\"Lee, \"\"Ann\"\"\"\n",
        "2,Bo\r\n",
        "3,\\N\n",
        "4,\"NULL\"\n",
    ];
    let sorted = format!("id,name\r\n{}", rows.concat());
    for key in ["", "-k 1", "-k id"] {
        assert_eq!(
            folder
                .run(&format!("empty.csv a.csv b.tsv --order sorted {key}"))
                .text(),
            sorted
        );
    }
    assert_eq!(
        folder.run("a.csv part.csv").text(),
        "id,name\r\n2,Bo\r\n5,Di\n"
    );
    folder
        .run("a.csv c.csv")
        .fails(1, &["c.csv", "\"city\"", "--union-columns"]);
    assert_eq!(
        folder.run("c.csv a.csv --union-columns -c").text(),
        "city,id,name,count\nOslo,,,1\n,2,Bo,1\r\n"
    );

    folder.run("a.csv --append-to b.tsv --no-output").bytes();
    assert_eq!(
        folder
            .pipe(
                "--format csv -k id --append-to b.tsv",
                "id,name\n1,x\n9,y\n"
            )
            .text(),
        "id,name\n9,y\n"
    );
    assert!(folder.text("b.tsv").ends_with("\t4\ny\t9\n"));
}

#[test]
fn csv_and_tsv_convert_into_each_other() {
    let text = "id,note\n1,\"a\tb\"\n2,\"c, d\"\n2,again\n3,\"e\nf\"\n";
    let folder = Folder::new().with("a.csv", text);
    folder
        .run("a.csv -k id -o b.tsv --dropped gone.tsv")
        .bytes();
    assert_eq!(
        folder.text("b.tsv"),
        "id\tnote\n1\t\"a\tb\"\n2\tc, d\n3\t\"e\nf\"\n"
    );
    assert_eq!(folder.text("gone.tsv"), "id\tnote\n2\tagain\n");
    assert_eq!(
        folder.run("b.tsv --output-format csv").text(),
        "id,note\n1,a\tb\n2,\"c, d\"\n3,\"e\nf\"\n"
    );

    let many = format!("n\n{}", lines(0..300_000));
    folder
        .pipe(
            "--format tsv -S 16M -o many.csv",
            many.replace('\n', "\ta,b\n"),
        )
        .bytes();
    assert!(folder.text("many.csv") == many.replace('\n', ",\"a,b\"\n"));
}

#[test]
fn missing_values_equal_nothing() {
    let text = "n,key\n1,N/A\n2,N/A\n3,#N/A\n4,\"N/A\"\n5,\"N/A\"\n6,-\n7,-\n";
    assert_eq!(kept("a.csv", text, ""), "12346");
    assert_eq!(kept("a.csv", text, "--keyless drop"), "46");
    assert_eq!(kept("a.csv", text, "--null - --null #N/A"), "1367");
    let records = "{\"key\":NaN,\"n\":1}\n{\"key\":NaN,\"n\":2}\n{\"key\":\"?\",\"n\":3}\n{\"key\":\"?\",\"n\":4}\n";
    assert_eq!(
        [
            kept("a.jsonl", records, ""),
            kept("a.jsonl", records, "--null ?")
        ],
        ["123", "134"]
    );
}

#[test]
fn leading_records_are_not_taken_for_a_title() {
    let folder = Folder::new()
        .with("orders.csv", "#1,Ann\n#2,Bo\n#1,Ann\nTotal,3\n")
        .with("first.csv", "name,city,n\nZoe,Bern,9\n")
        .with("rest.csv", "Ann\nBo,Rome,1\nCy,Bern,2\nDi,Oslo,3\n");
    assert_eq!(folder.run("orders.csv").text(), "#1,Ann\n#2,Bo\nTotal,3\n");
    assert_eq!(
        folder.run("first.csv rest.csv").text(),
        folder.text("first.csv") + &folder.text("rest.csv")
    );
}

#[test]
fn a_padded_title_may_have_several_lines() {
    let folder = Folder::new().with("a.csv", "Report;;\nMade;1.1.2024;\nid;name;sum\n1;a;1,5\n");
    assert!(
        folder
            .run("a.csv -c")
            .text()
            .ends_with("id;name;sum;count\n1;a;1,5;1\n")
    );
}

#[test]
fn row_names_do_not_shift_a_named_key() {
    let folder = Folder::new().with("r.tsv", "a\tb\n1\tx\tp\n2\tx\tq\n3\ty\tq\n");
    folder.run("r.tsv -k b").fails(1, &["row names", "number"]);
    assert_eq!(folder.run("r.tsv -k 3").text(), "a\tb\n1\tx\tp\n2\tx\tq\n");
}

#[test]
fn a_later_table_keeps_its_own_dialect() {
    for (first, later, written) in [
        (
            "n,key\n1,\"a\\\",b\"\n",
            "n,key\n2,\\\\srv\n3,\\srv\n",
            "123",
        ),
        ("'n','key'\n1,'a,b'\n", "n,key\n2,\"x\"\n3,x\n", "12"),
    ] {
        let output = Folder::new()
            .with("a.csv", first)
            .with("b.csv", later)
            .run("a.csv b.csv -k key")
            .text();
        assert_eq!(
            output.matches(char::is_numeric).collect::<String>(),
            written
        );
    }
}

#[test]
fn an_output_has_one_style_of_quoting() {
    let folder = Folder::new()
        .with("plain.tsv", "n\tkey\n1\ta\n")
        .with("raw.tsv", "n\tkey\n2\t\"open\n3\tb\n")
        .with("quoted.tsv", "n\tkey\n4\t\"a\nb\"\n");
    folder
        .run("plain.tsv raw.tsv quoted.tsv -o out.tsv")
        .fails(1, &["quoted.tsv", ".csv"]);
    assert_eq!(
        folder.run("plain.tsv quoted.tsv raw.tsv").text(),
        "n\tkey\n1\ta\n4\t\"a\nb\"\n2\t\"\"\"open\"\n3\tb\n"
    );
}

#[test]
fn headers_that_differ_count_towards_the_cap() {
    let mut folder = Folder::new();
    let mut names = Vec::from_iter((0..5000).map(|n| format!("c{n}")));
    let files = Vec::from_iter((0..20).map(|n| format!("{n}.csv")));
    for file in &files {
        names.rotate_left(1);
        folder = folder.with(file, names.join(",") + "\n");
    }
    let job = files.join(" ") + " -k c1 -o out.csv --mem";
    folder
        .run(&format!("{job} 16M"))
        .fails(1, &["headers", "--mem"]);
    folder.run(&format!("{job} 128M")).bytes();
}

#[test]
fn a_null_in_json_may_be_escaped() {
    let folder = Folder::new().with("a.jsonl", "{\"a\":\"N\\/A\"}\n".repeat(2));
    assert_eq!(
        folder.run("a.jsonl -k a --null N/A").text(),
        folder.text("a.jsonl")
    );
}
