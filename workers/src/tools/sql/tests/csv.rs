//! CSV as people save it gives the clean result, or an error that names the place.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const CLEAN: &str = "id,category,cost_usd\n1,billing,1234.50\n2,login,-12\n3,billing,0.25\n4,login,\n";
const BY_CATEGORY: &str = "select category, count(*) as tickets, sum(cost_usd) as cost from data group by 1";

#[test]
fn every_way_to_save_a_table_gives_the_same_result() {
    let expected = json!([
        {"category": "billing", "tickets": 2, "cost": 1234.75},
        {"category": "login", "tickets": 2, "cost": -12.0},
    ]);
    let german = CLEAN.replace(',', ";").replace("1234.50", "1.234,50 €").replace("0.25", "0,25");
    let (header, body) = CLEAN.split_once('\n').unwrap();
    let texts = [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}\u{1a}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        CLEAN.replace(',', " , ").replace("billing", "\" billing\""),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', "\n\n,,\n"),
        format!("{header}\n{}", body.replace('\n', ",\n")),
        format!("sep=:\r\n{}", CLEAN.replace(',', ":")),
        format!("Support tickets, all queues\nExported:,2024-05-01\n\n{CLEAN}"),
        format!("Tickets,,\nOwner,Support,\nRows,4,\n,,\n{CLEAN}# end of export\n"),
        format!("Tickets, May\n{german}"),
        CLEAN.replace(header, "ID, Category ,Cost (USD)"),
        CLEAN.replace(header, ",CATEGORY,costUsd"),
        CLEAN.replace("1234.50", "\"$1,234.50\"").replace("-12", "($12.00)").replace(",\n", ",N/A\n"),
        CLEAN.replace("1234.50", "1 234.5 USD").replace("-12", "12-").replace(",\n", ",-\n"),
        CLEAN.replace("1234.50", "1.2345E+3").replace("-12", "−12").replace("0.25", ".25"),
        CLEAN.replace("3,", &format!("\u{feff}{header}\n3,")),
        format!("{CLEAN}Total,,1222.75\n"),
        format!("{}Grand Total,4,1222.75\n", CLEAN.replace("3,", "Subtotal,,1222.5\n3,")),
    ];
    for text in &texts {
        assert_eq!(ask(text, BY_CATEGORY).as_ref(), Ok(&expected), "{text:?}");
    }
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf16: Vec<u8> = format!("\u{feff}{german}").encode_utf16().flat_map(to_bytes).collect();
        assert_eq!(ask(utf16, BY_CATEGORY).as_ref(), Ok(&expected));
    }
}

#[test]
fn what_could_be_misread_is_refused_with_its_line() {
    for (text, words) in [
        (CLEAN.replace("0.25", "TBD"), "t.csv, line 4: \"TBD\" in column cost_usd is not a number"),
        (CLEAN.replace("0.25", "#REF!").replace('\n', "\r\n\r\n"), "line 7: \"#REF!\""),
        (CLEAN.replace("0.25", "x").replace("2,login", "2,\"log\nin\""), "line 5: \"x\""),
        (CLEAN.replace("0.25", "\"0,25\""), "line 4: \"0,25\" in column cost_usd has another decimal mark"),
        (CLEAN.replace("0.25", "€1").replace("-12", "$1"), "line 4: \"€1\" in column cost_usd is in another currency"),
        (CLEAN.replace("1234.50", "1.234").replace("0.25", "5"), "line 2: \"1.234\" in column cost_usd could have"),
        (CLEAN.replace("1234.50", "1,234.50"), "line 2: the row that starts \"1\" has 4 cells, but line 1 has 3"),
        (CLEAN.replace("4,login,", "4,log,in,"), "line 5: the row that starts \"4\" has 4 cells"),
        (CLEAN.replace("2,login,", "2,"), "line 3: the row that starts \"2\" has 2 cells"),
        (CLEAN.replace("-12", "\"-12"), "line 3: the quote that opens"),
        (CLEAN.replace("2,login", "2,\"login").replace("4,login", "4,\"login\""), "line 3: the quote that opens"),
        (format!("{CLEAN}Total,,99\n"), "line 6: \"Total\" looks like a total"),
        (format!("{CLEAN},,1222.75\n"), "line 6: the last row looks like the sum"),
        (format!("{CLEAN}Total,4 tickets,1222.75\n"), "line 6: the last row looks like the sum"),
        (format!("{CLEAN}Итого,,1222.75\n"), "line 6: the last row looks like the sum"),
        ("category,cost_usd\nWrong total,0\n".to_owned(), "line 2: \"Wrong total\" looks like a total"),
        (CLEAN.replace("id,category,cost_usd\n", ""), "line 1: \"1\" is no column name"),
        (format!("{CLEAN}\0"), "line 6: this is not UTF-8"),
        ("a,".repeat(2_000) + "a", "line 1: the row has more than 2000 cells"),
        (String::new(), "the file is empty"),
    ] {
        assert_refused(ask(text, BY_CATEGORY), words);
    }
    assert_refused(ask(b"a,b\n1,caf\xe9\n", "select * from t"), "line 2: this is not UTF-8");
}

#[test]
fn three_decimals_are_settled_by_the_column_the_file_or_the_setting() {
    let sum = |text: &str, decimal| {
        let settings = SqlSettings { decimal, ..SqlSettings::default() };
        run(&settings, &work(&[("t.csv", text.as_bytes())], "select sum(a) s from t"), PATIENCE)
            .map(|result| result["rows"][0]["s"].clone())
    };
    assert_eq!(sum("a\n1.234\n0.5", None), Ok(json!(1.734)));
    assert_eq!(sum("a;b\n1.234;0,5", None), Ok(json!(1234)));
    assert_eq!(sum("a,b\n\"1,234\",0.5", None), Ok(json!(1234)));
    assert_eq!(sum("a\n\"$1,234\"", None), Ok(json!(1234)));
    assert_eq!(sum("a\n1.234", Some('.')), Ok(json!(1.234)));
    assert_eq!(sum("a\n1.234", Some(',')), Ok(json!(1234)));
    assert_refused(sum("a;version\n1.234;2.1", None), "`decimal`");
    assert_refused(sum("a\n1.5", Some(',')), "does not fit");
}

#[test]
fn ids_and_words_stay_as_written() {
    let text = "Zip,Big,Phone,Region,Note,Note,2024,IP,Key\n\
                00501,12345678901234567890,+15551234567,NA,\"Pro\" plan,\"a \"\"b\"\"\",1,192.168.100.200,EUR-12\n\
                10001,1,,EU,N/A,5\" disk,2,,\n";
    assert_eq!(
        ask(text, "select * from t").unwrap(),
        json!([
            {"zip": "00501", "big": "12345678901234567890", "phone": "+15551234567", "region": "NA",
             "note": "\"Pro\" plan", "note_2": "a \"b\"", "_2024": 1, "ip": "192.168.100.200", "key": "EUR-12"},
            {"zip": "10001", "big": "1", "phone": null, "region": "EU",
             "note": null, "note_2": "5\" disk", "_2024": 2, "ip": null, "key": null},
        ])
    );
    assert_refused(ask(text, "select sum(zip) from t"), "line 2: \"00501\" in column zip looks like an id");
}

#[test]
fn both_ways_to_store_an_accent_are_one_value() {
    assert_eq!(ask("a\ncaf\u{e9}\ncafe\u{301}", "select distinct a from t"), Ok(json!([{"a": "caf\u{e9}"}])));
}

#[test]
fn small_tables_keep_all_their_rows() {
    for (text, rows) in [("a,b\n", 0), ("a\nx, y\nz\nw", 3), (",a,b\nx,y,z\n", 1), ("a,b\nTotal outage,3\nlogin,4", 2)]
    {
        assert_eq!(ask(text, "select count(*) n from (select a from t)"), Ok(json!([{"n": rows}])), "{text:?}");
    }
}

fn grouped(cents: i64, grouping: &str, mark: char) -> String {
    let digits = (cents.abs() / 100).to_string();
    let groups: Vec<&str> = digits.as_bytes().rchunks(3).rev().map(|group| str::from_utf8(group).unwrap()).collect();
    format!("{}{mark}{:02}", groups.join(grouping), cents.abs() % 100)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_amounts_in_any_dialect_add_up_to_the_cent(
        rows in prop::collection::vec((-99_999_999_999i64..99_999_999_999, "x[a-c,;|\t\"\n ]{0,8}y"), 1..20),
        separator in "[,;|\t]",
        (grouping, mark) in prop::sample::select(vec![("", '.'), (",", '.'), ("'", '.'), ("", ','), (".", ','), (" ", ',')]),
        negative in prop::sample::select(vec!["-#", "(#)", "#-", "-$#", "$ (#)"]),
    ) {
        let mut text = format!("note{separator}cost\r\n");
        for (cents, note) in &rows {
            let cost = if *cents < 0 { negative } else { "#" }.replace('#', &grouped(*cents, grouping, mark));
            text += &format!("\"{}\"{separator}\"{cost}\"\r\n", note.replace('"', "\"\""));
        }
        let cost = rows.iter().map(|(cents, _)| cents).sum::<i64>();
        let notes: String = rows.iter().map(|(_, note)| note.as_str()).collect();
        let result = ask(text, "select cast(round(sum(cost) * 100) as int) cents, group_concat(note, '') notes from t");
        prop_assert_eq!(result, Ok(json!([{"cents": cost, "notes": notes}])));
    }

    #[test]
    fn no_file_or_query_crashes_the_tool(text in "(sep=)?[ab1é0,;.\"\r\n \u{a0}$()-]{0,40}", sql in "select [a1é\"'`\\[\\]()/*.,; -]{0,16}") {
        prop_assert!(!ask(text, &sql).is_err_and(|message| message.contains("crashed")));
        prop_assert!(!ask(CLEAN, &sql).is_err_and(|message| message.contains("crashed")));
    }
}
