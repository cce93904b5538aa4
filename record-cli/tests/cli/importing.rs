use jiff::Timestamp;
use record_layer::prelude::*;

use crate::support::{Fixture, User, users};

const CLEAN: &str = "id,email,city,age,credit,born,note
-1,ada@example.com,Oslo,36,10.50,1990-12-10,\"Likes tea, and engines\"
2,bo@example.com,Tromsø,20,-0.25,2006-01-02,
3,cy@example.com,Oslo,17,0.00,2009-03-04,likes coffee
";

fn separated(by: &str) -> String {
    CLEAN.replace(',', by).replace(&format!("tea{by}"), "tea,")
}

#[tokio::test]
async fn csv_variants_give_the_same_records() {
    let utf16 = format!("\u{feff}{}", separated("\t"));
    let reordered = "Born,E-Mail,AGE,Note,City,ID,Credit
        1990-12-10,ada@example.com,36.0,\"Likes tea, and engines\",Oslo,-1,10.50
        2006-01-02 00:00:00,bo@example.com,20,,Tromsø,2,-.25
        2009-03-04,cy@example.com,17,likes coffee,Oslo,3,0";
    let day_first = CLEAN
        .replace("1990-12-10", "10/12/1990")
        .replace("2006-01-02", "2/1/2006")
        .replace("2009-03-04", "04/03/2009");
    let files: [(&str, Vec<u8>); _] = [
        ("", format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into()),
        ("", CLEAN.replace('\n', "\r").into()),
        ("", format!("sep=;\nUsers by city;;\n\n{};;;\n \n", separated(";")).into()),
        ("", CLEAN.replace('\n', ",,\n\n").into()),
        ("", utf16.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("", reordered.into()),
        (" --encoding latin1", CLEAN.chars().map(|c| c as u8).collect()),
        (
            " --decimal-comma",
            separated(";").replace(".5", ",5").replace(".2", ",2").replace(".0", ",0").into(),
        ),
        (" --date-format %d/%m/%Y", day_first.into()),
        (" --null NULL", CLEAN.replace("02,\n", "02,NULL\n").into()),
        (" --ignore-unknown", CLEAN.replace('\n', ",x\n").into()),
    ];
    for (options, file) in files {
        let shop = Fixture::shop(Vec::new()).await;
        let line = format!("import shop User -{options}");
        if !options.is_empty() && options != " --null NULL" {
            shop.run_with_stdin("import shop User -", &file)
                .assert_failure(4, options.split(' ').nth(1).unwrap());
        }
        shop.run_with_stdin(&line, &file).ok();
        assert_eq!(shop.users().await, users(), "{}", file.escape_ascii());
    }
}

#[tokio::test]
async fn a_bad_file_is_explained_and_writes_nothing() {
    let shop = Fixture::shop(Vec::new()).await;
    for (from, to, cause) in [
        (",17,", ",old,", "line 4: column `age`: \"old\" is not a valid u8"),
        (",17,", ",,", "line 4: column `age`: the value is empty"),
        (",17,", ",1.000,", "line 4: column `age`"),
        (",17,", ",300,", "line 4: User: field `age`: 300 does not fit"),
        ("2009-03-04", "2009-02-30", "line 4: column `born`"),
        ("2009-03-04", "2009-03-04T10:00", "the time of day would be lost"),
        ("\n3,", "\n\n\n2,", "line 6: column `id`: the key is repeated (see line 3)"),
        (
            "cy@",
            "ada@",
            "line 4: column `email`: the value must be unique, and is repeated (see line 2)",
        ),
        ("cy@", &"c".repeat(20_000), "line 4: column `email`: the value is too large"),
        (",likes coffee", "", "line 4: the row has 6 cells, and the header 7"),
        ("likes coffee", "likes coffee, black", "line 4: the row has 8 cells"),
        ("2006-01-02,", "2006-01-02,\"", "line 3: a quote is opened and never closed"),
        ("city,", "town,", "line 1: the column \"town\" is none of the fields"),
        ("city,", "", "line 1: the header has no column `city`"),
        ("note", "Age", "two columns are for the field `age`"),
        ("id,email,city,age,credit,born,note\n", "", "no header names the fields"),
    ] {
        for line_end in ["\n", "\r\n"] {
            let file = CLEAN.replace(from, to).replace('\n', line_end);
            shop.run_with_stdin("import shop User -", file).assert_failure(4, cause);
        }
    }
    shop.run_with_stdin("import shop Order -", "id,user\n1,7")
        .assert_failure(4, "line 2: column `user`: the value refers to User 7");
    shop.run_with_stdin("import shop Order -", "\n{\"id\":1}")
        .assert_failure(4, "line 2: Order: field `user` is missing");
    shop.run_with_stdin("import shop Order - --format jsonl", "[\n1]")
        .assert_failure(4, "expected a JSON object");
    shop.run("import shop Order absent.csv").assert_failure(3, "absent.csv");
    shop.run_with_stdin("import shop User - --dry-run", CLEAN).ok();
    assert_eq!(shop.users().await, []);
}

#[tokio::test]
async fn import_replaces_records_only_with_the_replace_flag() {
    let shop = Fixture::shop(users()).await;
    shop.run_with_stdin("import shop User -", CLEAN)
        .assert_failure(4, "line 3: column `id`: User 2 already exists");
    let newcomer = CLEAN.replace("\n3,", "\n4,");
    shop.run_with_stdin("import shop User - --replace", newcomer)
        .assert_failure(4, "line 4: column `email`");
    assert_eq!(shop.users().await, users());

    shop.run_with_stdin(
        "import shop User - --replace",
        CLEAN.replace("bo@", "new@").replace("cy@", "bo@"),
    )
    .ok();
    let emails: Vec<_> = shop.users().await.into_iter().map(|User { email, .. }| email).collect();
    assert_eq!(emails, ["ada@example.com", "new@example.com", "bo@example.com"]);

    let rotated = CLEAN.replace("ada@", "new@").replace("cy@", "ada@");
    shop.run_with_stdin("import shop User - --replace", rotated).ok();
    let emails: Vec<_> = shop.users().await.into_iter().map(|User { email, .. }| email).collect();
    assert_eq!(emails, ["new@example.com", "bo@example.com", "ada@example.com"]);
}

#[tokio::test]
async fn a_timestamp_needs_an_offset_or_a_zone() {
    #[record]
    struct Event {
        #[key]
        at: Timestamp,
    }
    let fixture = Fixture::new();
    fixture.store("s").await.with::<Event>().open().await.unwrap();
    let file = "at\n2027-01-31 13:45\n2027-01-31T00:00:00.5-02:00\n";
    fixture.run_with_stdin("import s Event -", file).assert_failure(4, "--time-zone");
    fixture.run_with_stdin("import s Event - --time-zone +01:00", file).ok();
    let instants = ["2027-01-31T02:00:00.5Z", "2027-01-31T12:45:00Z"];
    assert_eq!(fixture.run("export s Event").column("at"), instants);
}
