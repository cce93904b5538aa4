//! How `records sql` reads statements, and which it rejects.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::{Fixture, User, users};

#[tokio::test]
async fn unsupported_statements_are_rejected_by_name() {
    let fixture = Fixture::shop(users()).await;
    let cases = [
        ("DELETE FROM User", "DELETE"),
        ("WITH u AS (SELECT * FROM User) SELECT * FROM u", "WITH"),
        ("EXPLAIN ANALYZE SELECT * FROM User", "ANALYZE"),
        ("EXPLAIN DELETE FROM User", "anything but SELECT"),
        ("SELEC * FROM User", "syntax error"),
        ("SELECT * FROM User u garbage", "garbage"),
        ("SELECT * FROM User WHERE city = 'Oslo", "Unterminated"),
        ("SELECT 1", "without FROM"),
        ("SELECT * FROM User, Order", "JOIN"),
        ("SELECT * FROM User JOIN Order ON user = id", "JOIN"),
        ("SELECT id FROM User UNION SELECT id FROM User", "UNION"),
        ("SELECT * FROM User WHERE id IN (SELECT user FROM Order)", "subquery"),
        ("SELECT * INTO copy FROM User", "INTO"),
        ("SELECT TOP 1 * FROM User", "TOP"),
        ("SELECT * EXCEPT (id) FROM User", "EXCEPT"),
        ("SELECT * FROM User FOR UPDATE", "FOR UPDATE"),
        ("SELECT * FROM User TABLESAMPLE BERNOULLI (1)", "TABLESAMPLE"),
        ("SELECT city FROM User GROUP BY city HAVING COUNT(*) > 1", "HAVING"),
        ("SELECT city FROM User GROUP BY ROLLUP (city)", "ROLLUP"),
        ("SELECT COUNT(DISTINCT city) FROM User", "DISTINCT"),
        ("SELECT COUNT(*) OVER () FROM User", "OVER"),
        ("SELECT COUNT(*) FILTER (WHERE age > 1) FROM User", "FILTER"),
        ("SELECT city, COUNT(*) FROM User", "`city` must be in an aggregate"),
        ("SELECT DISTINCT city FROM User ORDER BY age", "`age` must be"),
        ("SELECT SUM(city) FROM User", "`User.city` is String"),
        ("SELECT age + 1 FROM User", "operator +"),
        ("SELECT * FROM User WHERE lower(city) = 'oslo'", "function lower"),
        ("SELECT * FROM User WHERE COUNT(*) > 1", "COUNT is not supported in WHERE"),
        ("SELECT * FROM User WHERE age = id", "`age` with the column `id`"),
        ("SELECT * FROM User WHERE age = ?", "\"?\""),
        ("SELECT * FROM User WHERE city ILIKE 'o%'", "ILIKE"),
        ("SELECT * FROM User WHERE city LIKE 'O%o'", "start or the end"),
        ("SELECT * FROM User WHERE city LIKE 'O_lo'", "wildcard"),
        ("SELECT * FROM User WHERE age LIKE '1%'", "`age`"),
        ("SELECT * FROM User WHERE city = 7", "`city` with the number 7"),
        ("SELECT * FROM User WHERE age = 'old'", "`age` with \"old\""),
        ("SELECT * FROM User WHERE born > '2027-02-30'", "`born`"),
        ("SELECT * FROM User WHERE credit > 1e-29", "`credit`"),
        ("SELECT * FROM User WHERE city = \"Oslo\"", "write a string as 'text'"),
        ("SELECT town FROM User", "there are: id, email"),
        ("SELECT * FROM User ORDER BY note NULLS LAST", "NULLS LAST"),
        ("SELECT * FROM User ORDER BY city COLLATE nocase", "COLLATE"),
        ("SELECT id FROM User ORDER BY 2", "from 1 to 1"),
        ("SELECT id FROM User LIMIT -1", "LIMIT"),
        ("SELECT id FROM User OFFSET 1.5", "OFFSET"),
    ];
    for (statement, cause) in cases {
        let output = fixture.run_with_stdin("sql shop --format csv", statement);
        assert_eq!(output.out, "", "{statement}");
        output.assert_failure(4, cause);
    }
    fixture.run_with_stdin("sql shop", b"SELECT \xff").assert_failure(4, "UTF-8");
    fixture.run_with_stdin("sql shop", "SELECT * FROM Users").assert_failure(3, "User, Order");
    fixture.run("sql shed").assert_failure(3, "shop");
    fixture.run("sql shop ;").assert_failure(2, "empty");
}

#[tokio::test]
async fn deep_and_huge_statements_are_rejected() {
    let fixture = Fixture::shop(users()).await;
    let run = |condition: String| {
        fixture.run_with_stdin(
            "sql shop",
            format!("SELECT id FROM User WHERE {condition} ORDER BY id"),
        )
    };
    let nest = |open: &str, close: &str, depth| {
        format!("{}age > 18{}", open.repeat(depth), close.repeat(depth))
    };
    for (condition, cause) in [
        (nest("(", ")", 10_000), "nested more than"),
        (nest("NOT ", "", 10_000), "syntax error"),
        (nest("- ", "", 10_000), "nested more than"),
        (nest("f(", ")", 10_000), "nested more than"),
        (nest("CAST(", "", 60), "syntax error"),
        (nest("CASE WHEN ", "", 60), "syntax error"),
        (nest("", " IS TRUE", 20_000), "nested more than"),
        (nest("", "+1", 49_000), "operator +"),
        (nest("(", "+1) IS UNKNOWN", 1).replace("+1", &"+1".repeat(49_000)), "the expression"),
        (nest("", "+1", 400_000), "words and operators"),
        (nest("", " OR age = 1", 12_000), "tests"),
        (format!("id IN ({}0)", "1,".repeat(100_000)), "values"),
        (format!("city = '{}'", ";\n".repeat(1 << 20)), "longer than"),
    ] {
        run(condition).assert_failure(4, cause);
    }
    for condition in [nest("(", ")", 100), nest("", " OR age = 1", 5000)] {
        assert_eq!(run(condition).column("id"), [-1, 2]);
    }
}

#[tokio::test]
async fn a_script_runs_until_its_first_error() {
    let fixture = Fixture::shop(users()).await;
    let script =
        "\u{FEFF}-- ø; comment\r\nSELECT id FROM User /* ; */ WHERE city IN ('Tromsø', ';');;
        SELECT COUNT(*) FROM User; SELECT town FROM User; SELECT id FROM User";
    let output = fixture.run_with_stdin("sql shop", script);
    assert_eq!(output.out, "{\"id\":2}\n{\"count(*)\":3}\n");
    output.assert_failure(4, "statement 3");

    let output = fixture.command("sql shop").arg("SELECT MAX(age) a FROM User; -- end").output();
    assert_eq!(output.unwrap().stdout, b"{\"a\":36}\n");
}

#[tokio::test]
async fn each_statement_from_a_pipe_sees_the_commits_of_a_running_application() {
    let fixture = Fixture::new();
    let store = fixture.open_shop().await;
    let mut command = fixture.command("sql shop");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    for (user, count) in users().into_iter().zip(1..) {
        store.write(async |tx| tx.insert(&user).await).await.unwrap();
        writeln!(child.stdin.as_ref().unwrap(), "SELECT COUNT(*) n\nFROM User;").unwrap();
        assert_eq!(lines.next().unwrap().unwrap(), format!("{{\"n\":{count}}}"));
    }
    assert!(child.wait().unwrap().success());
}

#[tokio::test]
async fn a_result_spans_many_batches() {
    let template = users().remove(1);
    let create_user =
        |id| User { id, email: id.to_string(), age: (id % 7) as u8, ..template.clone() };
    let fixture = Fixture::shop((0..5000).map(create_user).collect()).await;
    let mut expected = Vec::from_iter(0..5000_i64);
    let output = fixture.run_with_stdin("sql shop", "SELECT id FROM User ORDER BY id OFFSET 100");
    assert_eq!(output.column("id"), expected[100..]);
    expected.sort_by_key(|id| -(id % 7));
    let statement = "SELECT id FROM User ORDER BY age DESC, id LIMIT 4000 OFFSET 100";
    assert_eq!(fixture.run_with_stdin("sql shop", statement).column("id"), expected[100..4100]);
}
