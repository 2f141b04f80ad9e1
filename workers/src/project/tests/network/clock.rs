use super::*;

async fn ask(member: &str, arguments: Value) -> Result<String, Failure> {
    call(&Project::new("tools.t.clock.zone = 'Europe/Oslo'"), &format!("t.{member}"), arguments).await
}

#[tokio::test]
async fn now_is_the_systems_time_in_the_zone() {
    let seconds = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    for (arguments, zone) in [(json!({}), "Europe/Oslo"), (json!({"zone": "asia/tokyo"}), "Asia/Tokyo")] {
        let before = seconds();
        let now: Value = serde_json::from_str(&ask("now", arguments).await.unwrap()).unwrap();
        assert!((before..=seconds()).contains(&now["unix"].as_u64().unwrap()) && now["zone"] == zone, "{now}");
    }
}

#[tokio::test]
async fn a_time_is_converted_unless_it_is_no_single_instant() {
    let text = ask("convert", json!({"time": "2026-03-15 23:30", "from": "America/New_York", "to": "Asia/Kathmandu"}));
    let expected =
        r#"{"time":"2026-03-16T09:15:00+05:45","zone":"Asia/Kathmandu","weekday":"Monday","unix":1773631800}"#;
    assert_eq!(text.await.unwrap(), expected);
    for (time, expected) in
        [("2026-07-01T12:00", "T10:00"), ("2026-10-25T02:30+01:00", "T01:30"), ("2026-10-25T02:30:00Z", "T02:30")]
    {
        assert!(ask("convert", json!({"time": time, "to": "UTC"})).await.unwrap().contains(expected), "{time}");
    }
    for (time, from, words) in [
        ("2026-03-29T02:30", "Europe/Oslo", "does not exist in Europe/Oslo: clocks go forward from UTC+01 to UTC+02"),
        ("2026-10-25T02:30", "Europe/Oslo", "Write 2026-10-25T02:30:00+02 or 2026-10-25T02:30:00+01"),
        ("2026-07-01T12:00+01:00", "Europe/Oslo", "is at UTC+02 then"),
        ("2026-07-01T12:00", "New York", "Did you mean `America/New_York`?"),
        ("2026-02-30T12:00", "UTC", "is not a date and time"),
        ("2026-02-03", "UTC", "is not a date and time"),
    ] {
        assert_fails(ask("convert", json!({"time": time, "from": from})).await, Permanent, words);
    }
}
