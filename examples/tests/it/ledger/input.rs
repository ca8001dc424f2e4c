//! Logs as people save them, and lines that are wrong.

use super::{Books, command, outcomes};

#[test]
fn a_log_saved_in_another_way_replays() {
    let books = Books::in_a_file();
    books.apply(command(1));
    let reordered = r#" {"currency": "\u0055SD", "amount": 5, "trace": {"span": 7},
        "account": "cash", "tenant": "acme", "id": "1"}"#;
    let windows = command(1).replace('\n', "\r\n");
    let answers = books.apply(format!("\u{feff}{windows}\r\n \t\n{}", reordered.replace('\n', "")));

    assert_eq!(outcomes(&answers), "replayed replayed");
    assert_eq!(answers[1]["line"], 4, "blank lines count");
    assert_eq!(answers[1]["trace"]["span"], 7);
}

#[test]
fn a_bad_line_names_its_number_and_cause_and_stops_nothing() {
    let with = |from: &str, to: &str| command(1).replace(from, to).into_bytes();
    let cases = [
        (with(":5", ":5.0"), "amount: invalid type: floating point"),
        (with(":5", r#":"5""#), "amount: invalid type: string"),
        (with(":5", ":9223372036854775808"), "amount: invalid value"),
        (with(":5", r#":5,"amount":6"#), "duplicate field `amount`"),
        (with(":5", r#":5,"memo":"rent""#), "unknown field `memo`"),
        (with(r#""amount":5,"#, ""), "missing field `amount`"),
        (with(":5", &format!(r#":5,"trace":{}"#, "[".repeat(9999))), "recursion limit"),
        (with(r#""1""#, "1"), "id: invalid type: integer"),
        (with(r#""1""#, r#""""#), "invalid idempotency key"),
        (with("acme", " "), "tenant"),
        (with("cash", r"\u0000"), "account: expected 1 to 255 characters"),
        (with("USD", &"D".repeat(256)), "currency: expected 1 to 255 characters"),
        (with("}", "}{}"), "trailing characters"),
        (with("}", ""), "EOF while parsing"),
        (with("cash", &"x".repeat(3 << 20)), "longer than 1 MiB"),
        (b"[\"1\",\"acme\",\"cash\",5,\"USD\",null]\n".to_vec(), "not a JSON object"),
        (b"{\"id\":\"caf\xe9\"}\n".to_vec(), "not UTF-8"),
        (b"{\0}\0\n".to_vec(), "not UTF-8"),
    ];
    let mut log: Vec<u8> = cases.iter().flat_map(|(line, _)| line).copied().collect();
    log.extend(command(1).bytes());
    let books = Books::in_a_file();
    let answers = books.apply(log);

    assert_eq!(outcomes(&answers), "invalid ".repeat(cases.len()) + "executed");
    for (index, (_, cause)) in cases.iter().enumerate() {
        assert_eq!(answers[index]["line"], index + 1);
        assert!(answers[index]["reason"].as_str().unwrap().contains(cause), "{}", answers[index]);
    }
    assert_eq!(books.rows_and_keys(), [1, 1]);
}

#[test]
fn a_line_may_be_one_mebibyte_with_its_line_feed() {
    let padded = |id, length: usize| " ".repeat(length - command(id).len()) + &command(id);
    let log = padded(1, 1 << 20) + &padded(2, (1 << 20) + 1) + &command(3);
    assert_eq!(outcomes(&Books::in_a_file().apply(log)), "executed invalid executed");
}
