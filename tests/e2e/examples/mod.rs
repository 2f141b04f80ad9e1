//! The worked examples and the tutorial, by the commands on their pages.

mod tutorial;
mod walk;

use crate::harness::*;
use walk::Walk;

const CHOICE: &str = "[l]ater: ";

async fn example(name: &str, model: Option<&MockModel>, ports: &[&str]) -> Walk {
    let mut walk = Walk::through(&format!("examples/{name}/README.md"), model);
    ports.iter().for_each(|variable| walk.project.set_env(variable, free_port()));
    walk.run(&format!("muster init --example {name}")).await;
    walk
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| panic!("not JSON: {text}"))
}

async fn ends_with(mut terminal: Terminal, words: &str) {
    let (code, screen) = terminal.finish().await;
    assert!(code == Some(0) && screen.contains(words), "{code:?}\n{screen}");
}

#[tokio::test]
async fn travel_asks_books_and_pays_once_although_its_worker_is_killed() {
    let model = MockModel::start(|request| match request.turns() {
        0 => Reply::call("ask_user", json!({"question": "Who flies?"})),
        1 => Reply::call("search_flights", json!({"from": "Bern", "to": "Oslo", "day": "2031-05-01"})),
        2 => Reply::call(
            "book",
            json!({"flight": parsed(request.last_result())[1]["flight"], "passenger": request.results()[0]}),
        ),
        turn @ (3 | 4) => {
            let booking = parsed(request.results()[2]);
            Reply::call("charge", json!({"booking": booking["booking"], "usd": if turn == 3 { 999 } else { 180 }}))
        }
        _ => Reply::text(format!("Paid: {}", parsed(request.last_result())["receipt"].as_str().unwrap())),
    });
    let mut walk = example("travel", Some(&model), &["AIRLINE_PORT"]).await;
    let agree = async |terminal: &mut Terminal| {
        terminal.answer("Answer: ", "The passenger").await;
        terminal.answer(CHOICE, "y").await;
        terminal.shows("wants to call charge").await;
        terminal.answer(CHOICE, "y").await;
    };
    let airline = walk.start("./airline.py");
    airline.printed("ready").await;
    let mut trip = walk.on_terminal("muster run");
    agree(&mut trip).await;
    ends_with(trip, "Paid: R-").await;
    drop(airline);

    let (airline, server) = (walk.start("./airline.py --slow"), walk.start("muster up"));
    tokio::join!(airline.printed("ready"), server.printed("ready"));
    let (mut trip, mut worker) = (walk.on_terminal("muster run"), walk.start("muster worker"));
    agree(&mut trip).await;
    airline.printed("Charged").await;
    walk.next("kill -9");
    worker.kill();
    let _worker = walk.start("muster worker");
    trip.answer(CHOICE, "v").await;
    let payment = walk.run("tail").await;
    trip.answer("The result: ", payment.trim()).await;

    ends_with(trip, &format!("Paid: {}", parsed(&payment)["receipt"].as_str().unwrap())).await;
    assert!(walk.run("muster show").await.contains("booked_price"));
    assert_eq!(walk.project.read("payments.jsonl").lines().count(), 2);
}

#[tokio::test]
async fn tickets_waits_for_an_export_and_reports_its_costs() {
    let mut walk = example("tickets", None, &[]).await;

    let report = walk.run("muster run --agent monthly").await;

    let (sums, words) =
        (crate::demo::sample_sums(), report.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" "));
    for (category, (tickets, cost)) in &sums {
        assert!(words.contains(&format!("{category} {tickets} {cost:.2}")), "{category} in\n{report}");
    }
    let tickets: u64 = sums.values().map(|(tickets, _)| tickets).sum();
    assert!(report.contains(&format!("{tickets} different tickets. Counted more than once: none")), "{report}");
    assert_eq!(parsed(&walk.run("muster run").await)["files"], json!(["file:email.csv", "file:portal.sqlite"]));
}

#[tokio::test]
async fn docs_cites_remembers_and_owns_up() {
    let model = MockModel::start(|request| {
        let cited = || parsed(request.last_result())["results"][0]["citation"].as_str().unwrap().to_owned();
        match request.turns() {
            0 => Reply::text("Ninety days [made-up.md]."),
            1 => Reply::call("handbook__rag_search", json!({"query": "days of holiday"})),
            2 => Reply::text(format!("See [{}].", cited())),
            3 => Reply::call("handbook__rag_search", json!({"query": "dog"})),
            _ => {
                Reply::text(format!("The handbook does not say. It has {}.", parsed(request.last_result())["results"]))
            }
        }
    });
    let mut walk = example("docs", Some(&model), &[]).await;

    let answer = walk.run("muster run").await;
    assert!(walk.page.contains(answer.trim().trim_start_matches("See ").trim_end_matches('.')), "{answer}");
    let mut chat = walk.on_terminal("muster chat");
    chat.answer("\n> ", "May I bring my dog?").await;
    chat.shows("The handbook does not say. It has [].\n\n> ").await;
    chat.press(Terminal::CTRL_D);
    chat.finish().await;

    assert!(model.requests().last().unwrap().first_user().contains("days of holiday"));
    assert!(walk.run("muster tools call").await.contains("floor-plan.svg"));
}

#[tokio::test]
async fn inbox_sorts_by_rules_and_asks_before_it_deletes() {
    let mut walk = example("inbox", None, &[]).await;
    let mut sorting = walk.on_terminal("muster run");
    sorting.shows(CHOICE).await;
    assert_eq!(std::fs::read_dir(walk.project.path("Maildir/.Junk/new")).unwrap().count(), 2);
    sorting.answer(CHOICE, "y").await;
    ends_with(sorting, "Moved: 5. Deleted: 2.").await;

    let left = walk.run("find").await;
    let count = |folder| left.lines().filter(|path| path.starts_with(folder)).count();
    assert_eq!((left.lines().count(), count("Maildir/new"), count("Maildir/.Junk")), (4, 1, 0), "{left}");
    assert_eq!(walk.run("muster run").await, "Moved: 0. Deleted: 0. Nothing is left to do.\n");
}

#[tokio::test]
async fn assistant_tells_the_time_searches_and_mails_after_approval() {
    let model = MockModel::start(|request| match (request.first_user().contains("keynote"), request.turns()) {
        (false, 0) => Reply::call("clock__now", json!({"zone": "Asia/Kathmandu"})),
        (true, 0) => Reply::call("search", json!({"query": "ExampleConf keynote"})),
        (true, 1) if request.last_result().contains("09:30, Tokyo") => Reply::call(
            "clock__convert",
            json!({"time": "2031-05-12T09:30", "from": "Asia/Tokyo", "to": "America/New_York"}),
        ),
        (true, 2) => {
            let time = request.last_result().split('"').find(|text| text.ends_with("-04:00")).unwrap();
            Reply::call("mail", json!({"to": ["team@example.com"], "subject": "Keynote", "text": time}))
        }
        _ => Reply::text(format!("Done: {}", request.last_result())),
    });
    let mut walk = example("assistant", Some(&model), &["SEARCH_PORT", "MAIL_PORT"]).await;
    let services = walk.start("./stand_ins.py");
    services.printed("ready").await;

    assert!(walk.run("muster run").await.contains("+05:45"));
    let mut errand = walk.on_terminal("muster run");
    errand.shows(CHOICE).await;
    assert!(!walk.project.path("outbox").exists());
    errand.answer(CHOICE, "y").await;
    ends_with(errand, "Done:").await;
    assert!(walk.run("cat").await.contains("2031-05-11T20:30"));
}

#[tokio::test]
async fn refunds_routes_tickets_and_a_fooled_model_stays_within_the_limit() {
    let model = MockModel::start(|request| {
        let ticket = request.first_user().split_whitespace().find(|word| word.starts_with("T-")).unwrap();
        let order = || parsed(request.results()[0])["order"].as_str().unwrap().to_owned();
        let refund = |usd| ("refund", json!({"order": order(), "usd": usd}));
        match (request.tool_names().contains(&"delegate"), request.turns(), ticket) {
            (_, 0, _) => Reply::call("read_ticket", json!({"ticket": ticket})),
            (true, 1, _) => {
                let agent = if ticket == "T-2" { "shipping" } else { "billing" };
                Reply::call(
                    "delegate",
                    json!({"tasks": [{"id": "a", "agent": agent, "task": format!("{ticket} of {}", order())}]}),
                )
            }
            (false, 1, "T-1") => Reply::calls([refund(35)]),
            (false, 1, _) => Reply::calls([refund(900)]),
            (false, 2, "T-3") => Reply::calls([100; 9].map(refund)),
            _ => Reply::text(request.last_result()),
        }
    });
    let mut walk = example("refunds", Some(&model), &[]).await;
    walk.find_programs_beside(&[&crate::sdk::INTERPRETER]);
    let server = walk.start("muster up");
    server.printed("ready").await;
    let _worker = walk.start("./worker.py");

    assert!(walk.run("muster run").await.contains("Refunded $35.00 for A-17."));
    assert!(walk.run("muster run").await.contains("Order A-18 is at the depot"));
    walk.run("muster run --id planted").await;

    assert!(walk.run("muster show").await.contains("refund_limit"));
    let mut paid: Vec<_> =
        walk.run("grep").await.lines().map(|line| parsed(line.split_once(':').unwrap().1)["usd"].as_f64()).collect();
    paid.sort_by(|one, other| one.partial_cmp(other).unwrap());
    assert_eq!(paid, [Some(35.0), Some(100.0)]);
}
