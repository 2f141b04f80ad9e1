use std::path::Path;
use std::time::Duration;

use muster_agent::definitions::{Behaviour, Workflow};
use muster_agent::tools::Condition;
use muster_proto::EffectClass;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Config, ConfigError, ToolKind};

const CONFIG_PAGE: &str = include_str!("../../docs/config.md");
/// Definitions for the cases below to refer to.
const BASE: &str = r#"
[models.default]
model = "m"
[tools.search]
http = { url = "http://localhost/" }
effect = "read"
[tools.charge]
command = ["./charge.sh"]
parameters = { type = "object", properties = { usd = { type = "number" } }, required = ["usd"] }
[agents.booker]
"#;

fn parse(text: &str) -> Result<Config, ConfigError> {
    let environment = |name: &str| [("HOST", "db"), ("EMPTY", "")].iter().find(|v| v.0 == name).map(|v| v.1.into());
    crate::project::read(text, Path::new("/project/muster.toml"), &environment)
}

fn load(text: &str) -> Config {
    parse(text).unwrap_or_else(|error| panic!("{error}"))
}

fn examples(page: &str) -> Vec<&str> {
    page.split("```toml\n").skip(1).map(|block| block.split_once("```").unwrap().0).collect()
}

fn workflow(steps: &str) -> Workflow {
    match load(&format!("[agents.w]\nsteps = [{steps}]\n{BASE}")).definitions.agents["w"].behaviour.clone() {
        Behaviour::Workflow(workflow) => workflow,
        Behaviour::Model(_) => panic!("not a workflow"),
    }
}

#[test]
fn each_example_on_these_pages_is_a_whole_project() {
    let pages = [
        CONFIG_PAGE,
        include_str!("../../docs/tools.md"),
        include_str!("../../docs/jobs.md"),
        include_str!("../../docs/models.md"),
        include_str!("../../docs/context.md"),
        include_str!("../../docs/memory.md"),
    ];
    for page in pages {
        assert!(!examples(page).is_empty());
        for example in examples(page) {
            load(example);
        }
    }
}

#[test]
fn explains_a_project() {
    let expected = "\
Models
  default  qwen3 at http://localhost:11434 (openai-chat)
           128000 tokens of context, 4096 of output, no price

Agents
  coordinator  model default, pool default, takes goals by default
               tools: search
               delegates to: booker
               limits: 25 turns, 1h
  booker       model default, pool default
               tools: charge

Tools
  search  read, no approval, pool default
          POST to http://localhost:9000, timeout 30s
  charge  write, needs approval when `args.usd > 100`, pool payments
          runs charge.sh, timeout 30s
          secrets: PAYMENT_KEY

Ended goals are kept until they are deleted.
";
    assert_eq!(load(examples(CONFIG_PAGE)[0]).explain(), expected);
}

#[test]
fn defaults_are_safe() {
    let config = load(&format!("{BASE}[tools.sql]\nsql = {{}}\n[models.local]\nmodel = 'm'\nbase_url = 'http://x/v1'"));
    let (charge, sql) = (&config.definitions.tools["charge"], &config.definitions.tools["sql"]);
    assert!(matches!((charge.effect, &charge.approval), (EffectClass::Write, Condition::Fixed(true))));
    assert!(matches!((sql.effect, &sql.approval), (EffectClass::Read, Condition::Fixed(false))));
    assert_eq!(sql.parameters.source()["required"], serde_json::json!(["query"]));
    assert_eq!((charge.retries, config.tools["charge"].timeout), (2, Duration::from_secs(30)));
    assert_eq!(config.models["default"].api_key_env.as_deref(), Some("OPENAI_API_KEY"));
    assert_eq!(config.models["local"].api_key_env, None);
    assert_eq!((config.retention.is_none(), config.pools()), (true, vec!["default".to_owned()]));
}

#[test]
fn variables_fill_addresses_and_paths_but_not_arguments_or_prompts() {
    let config = load(
        r#"
        models.m = { model = "${EMPTY:-small}", base_url = "http://${HOST:-other}:${PORT:-81}/v1" }
        agents.a.instructions = "${HOST}"
        tools.t.command = ["./${HOST}/run", "${HOST}"]"#,
    );
    assert_eq!((&*config.models["m"].model, config.models["m"].base_url.as_str()), ("small", "http://db:81/v1"));
    let ToolKind::Command(command) = &config.tools["t"].kind else { panic!() };
    assert_eq!((command.program.to_str().unwrap(), &*command.arguments[0]), ("/project/db/run", "${HOST}"));
    assert!(serde_json::to_string(&config.definitions).unwrap().contains("${HOST}"));
}

#[test]
fn a_known_model_has_its_price_and_window_unless_the_file_gives_others() {
    let models = load(
        r#"
        models.listed = { api = "anthropic", model = "claude-haiku-4-5" }
        models.own = { api = "anthropic", model = "claude-haiku-4-5", price = { input = 4, output = 8 }, context_tokens = 9000 }
        models.gateway = { api = "anthropic", model = "claude-haiku-4-5", base_url = "http://gateway/v1" }
        agents.a = { model = "listed", limits.cost_usd = 1 }"#,
    )
    .definitions
    .models;
    let of = |name: &str| {
        let price = models[name].price.map(|price| [price.input, price.output, price.cache_read, price.cache_write]);
        (price, models[name].context_tokens)
    };
    assert_eq!(of("listed"), (Some([1.0, 5.0, 0.1, 1.25]), 200_000));
    assert_eq!(of("own"), (Some([4.0, 8.0, 4.0, 5.0]), 9000));
    assert_eq!(of("gateway"), (None, 128_000));
}

#[test]
fn rules_keep_file_order() {
    let config = load(&format!("[guards.z]\ndeny = ''\n{BASE}[guards.a]\nask = ''\n[guards.m]\ntool = 'search'"));
    assert_eq!(config.definitions.guards.keys().collect::<Vec<_>>(), ["z", "a", "m"]);
}

#[test]
fn a_step_waits_for_the_steps_that_it_names() {
    let earlier = "{ id = 'a', tool = 'search' }, { id = 'b-2', tool = 'search' }, { id = 'c', tool = 'search' }";
    for (last, expected) in [
        (r#"task = "{{ steps.a.x }} {{ steps [ 'b-2' ] }}""#, vec!["a", "b-2"]),
        (r#"task = "x", after = ["c"], when = 'has(steps.a)', for_each = 'steps["c"]'"#, vec!["a", "c"]),
        (r#"task = "steps.a {{ 'steps.c' + input.steps.a }}""#, vec![]),
        (r#"task = "{{ steps.size() }}", after = ["a"]"#, vec!["a"]),
    ] {
        assert_eq!(workflow(&format!("{earlier}, {{ id = 'z', agent = 'booker', {last} }}")).steps[3].after, expected);
    }
}

#[test]
fn a_variable_that_an_expression_binds_is_known() {
    let task = "{{ files.filter(f, f.size > 0).map(g, g.handle) }} {{ cel.bind(n, size(files), n + n) }}";
    assert_eq!(workflow(&format!("{{ id = 'a', agent = 'booker', task = '{task}' }}")).steps.len(), 1);
}

#[test]
fn each_process_needs_only_its_own_secrets() {
    let config = load(
        r#"
        models.a = { model = "m", api_key_env = "UNSET_A" }
        models.b = { model = "m", api_key_env = "UNSET_B", headers_env = { X-Team = "UNSET_TEAM" } }
        models.unused = { model = "m" }
        agents = { one.model = "a", two.model = "b" }
        tools.pay = { command = ["pay"], env = ["UNSET_PAY", "PATH"] }
        tools.find.http = { url = "http://x/", headers_env = { Authorization = "UNSET_A" } }
        pools.payments = { tools = ["pay"], agents = ["two"] }
        webhook = { url = "http://x/", secret_env = "UNSET_HOOK" }"#,
    );
    assert_eq!(config.pools(), ["default", "payments"]);
    assert_eq!(config.missing_secrets(Some("default")), ["UNSET_A"]);
    assert_eq!(config.missing_secrets(Some("payments")), ["UNSET_B", "UNSET_TEAM", "UNSET_PAY"]);
    assert_eq!(config.missing_secrets(None), ["UNSET_A", "UNSET_B", "UNSET_TEAM", "UNSET_PAY"]);
    assert_eq!(config.missing_coordinator_secrets(), ["UNSET_A", "UNSET_B", "UNSET_TEAM", "UNSET_HOOK"]);
    assert_eq!(config.check_pool("paymnets").unwrap_err(), "there is no pool `paymnets`. Did you mean `payments`?");
}

#[test]
fn an_error_shows_its_line() {
    let error = parse(&format!("\u{feff}[agents.a]\r\ntools = [\"search\", \"chrage\"] # é\r\n{BASE}")).unwrap_err();
    let expected = r#"/project/muster.toml:2:20: there is no tool `chrage`. Did you mean `charge`?
  2 | tools = ["search", "chrage"] # é
    |                    ^^^^^^^^"#;
    assert_eq!(error.to_string(), expected);
}

#[test]
fn errors_name_the_cause_and_the_place() {
    // `§` marks where the error must point.
    let cases = [
        ("[§agent.a]", "Did you mean `agents`?"),
        ("[agents.a]\n§instruction = ''", "Did you mean `instructions`?"),
        ("[agents.a]\nmodel = §'defualt'", "Did you mean `default`?"),
        ("[agents.a]\nagents = [§'boker']", "Did you mean `booker`?"),
        ("[agents.a]\ntools = §'search'", "a list in [brackets]"),
        ("[agents.a]\ntools = ['search', §'search']", "listed twice"),
        ("[agents.a]\ntools = [§'ask_user']", "built-in"),
        ("[agents.a]\nbuiltins = [§'giveup']", "Did you mean `give_up`?"),
        ("[agents.a]\nlimits = { turns = §0 }", "1 or more"),
        ("[agents.a]\nlimits = { cost_usd = §nan }", "dollars"),
        ("[agents.a]\nlimits = { time = §60 }", "with its unit"),
        ("[agents.a]\nlimits = { time = §'5M' }", "`m` for minutes"),
        ("[agents.a]\ndone_when = §'outptu != \"\"'", "Did you mean `output`?"),
        ("[agents.a]\ndone_when = { tool = §'charge' }", "without approval"),
        ("[agents.a]\n§output = ''", "has no `steps`"),
        ("[agents.§'a.b']", "cannot be a name"),
        ("[agents]\n§instructions = ''", "`[agents.NAME]`"),
        ("[agents.a]\ninstructions = §“Hi”", "curly quotes"),
        ("[agents.a]\ninstructions = §\u{a0}''", "no-break space"),
        (&format!("[hooks.h]\nrewrite.a = §'{{{{ {} }}}}'", "(".repeat(5000)), "32 levels"),
        ("[agents.a]\nmodel = 'default'\n§model = 'default'", "duplicate key"),
        ("[agents.w]\nlimits.cost_usd = §1\nsteps = [{ id = 'a', agent = 'booker', task = '' }]", "has no price"),
        ("[agents.w]\n§tools = []\nsteps = []", "this one has `steps`"),
        ("[agents.w]\nsteps = §[]", "1 to 20000 steps"),
        ("§[agents.w.steps]\nid = 'a'", "two brackets"),
        ("§[[agents.w.steps]]\ntool = 'search'", "`id` is missing"),
        ("§[[agents.w.steps]]\nid = 'a'", "one of: tool, agent"),
        ("[agents.w]\nsteps = [{ id = 'a', tool = 'search' }, { id = §'a', tool = 'search' }]", "used twice"),
        ("[agents.w]\nsteps = [{ id = 'load', tool = 'search', after = [§'laod'] }]", "Did you mean `load`?"),
        ("[agents.w]\nsteps = [{ id = §'a', tool = 'search', when = 'steps.a' }]", "cycle: a after a"),
        ("[agents.w]\noutput = §'{{ steps.a-b }}'\nsteps = [{ id = 'a-b', tool = 'search' }]", "`steps['a-b']`"),
        ("[[agents.w.steps]]\nid = 'a'\ntool = 'search'\nargs = { x = [1, §'{{ item }}'] }", "no variable `item`"),
        ("[[agents.w.steps]]\nid = 'a'\ntool = 'search'\nfor_each = §'{{ files }}'", "bare CEL"),
        ("[[agents.w.steps]]\nid = 'a'\ntool = 'search'\nargs.x = §'{{ input'", "has no `}}`"),
        ("[[agents.w.steps]]\nid = 'a'\ntool = 'charge'\nargs = §{ usd = 'x' }", "at /usd"),
        ("[[agents.w.steps]]\nid = 'a'\ntool = 'charge'\nargs = §{ eur = '{{ input }}' }", "`usd` is missing"),
        ("[models.m]\nmodel = 'm'\napi = §'antropic'", "Did you mean `anthropic`?"),
        ("[models.m]\nmodel = §'${UNSET}'", "UNSET is not set"),
        ("[models.m]\nmodel = 'm'\nbase_url = §'localhost:11434'", "starts with http://"),
        ("[models.m]\nmodel = 'm'\nmax_output_tokens = §200000", "less than `context_tokens`"),
        ("[models.m]\nmodel = 'm'\nprice = §{ input = 1 }", "`output` is missing"),
        ("[models.m]\nmodel = 'm'\napi_key_env = §'${KEY}'", "without `$`"),
        ("[models.m]\nmodel = 'm'\noptions.§max_tokens = 9", "`max_output_tokens`"),
        ("[models.m]\nmodel = 'm'\noptions.§stream = false", "Muster decides `stream`"),
        ("[models.m]\nmodel = 'm'\nrate.§token_per_minute = 9", "Did you mean `tokens_per_minute`?"),
        ("[models.m]\nmodel = 'm'\nrate.concurrent = §0", "1 or more"),
        ("[models.m]\nmodel = 'm'\nimages = §'no'", "true or false"),
        ("[tools.t]\nsql = {}\nrate.§tokens_per_minute = 9", "tokens_per_minute"),
        ("[agents.a]\nmodel = ['default', §'spar']", "no model `spar`"),
        ("[agents.a]\nmodel = §[]", "a list of them"),
        ("[agents.a]\ncaps.open_goals = §5001", "5000 at most"),
        ("[agents.a]\ncaps.daily_cost_usd = §5", "has no price"),
        ("[agents.a]\ninstructions = ''\n§instructions_file = 'a.md'", "not both"),
        ("[agents.a]\ninstructions_file = §'none.md'", "/project/none.md: cannot read it"),
        ("[agents.a]\ninstructions = §'''a\n{{ usr }}'''", "in line 2 of the instructions"),
        ("[agents.a]\nexamples = [§{ user = 'Hi' }]", "`answer` is missing"),
        ("[[agents.a.examples]]\nuser = 'a'\nanswer = 'b'\ncalls = [{ tool = §'search' }]", "has no tool `search`"),
        ("[agents.a]\ntools = ['charge']\nexamples = [{ calls = [{ tool = 'charge', args = §{} }] }]", "do not fit"),
        ("[agents.a]\ncontext = [§'charge']", "must be \"read\""),
        ("[agents.a]\ncontext = [{ tool = 'search', args.q = §'{{ output }}' }]", "no variable `output`"),
        ("[agents.a]\ncompaction.keep_turns = §0", "1 or more"),
        ("[agents.a]\nmemory.embedding_model = §'defualt'", "Did you mean `default`?"),
        ("[agents.a]\noutput_schema = { type = 'object', §requird = ['a'] }", "`required`?"),
        ("[variables]\nshop = §'${UNSET}'", "UNSET is not set"),
        ("[tools.§delegate]\nsql = {}", "built-in"),
        ("[tools.§2fa]\nsql = {}", "start with a letter"),
        ("[tools.t]\nsql = {}\n§command = ['x']", "do not go together"),
        ("[tools.t]\nsql = {}\neffect = §'write'", "changes nothing"),
        ("[tools.t]\ncommand = §'ls -l'", "a list of the program"),
        ("[tools.t]\ncommand = ['x']\neffect = §'raed'", "Did you mean `read`?"),
        ("[tools.t]\ncommand = ['x']\napproval = §'arg.usd > 1'", "Did you mean `args`?"),
        ("[tools.t]\ncommand = ['x']\napproval = §'args.usd >'", "not valid CEL"),
        ("[tools.t]\ncommand = ['x']\nparameters = §{ usd = 'number' }", "under `properties`"),
        ("[tools.t]\nsql = {}\nparameters = { type = 'object', properties.n.§maximun = 1 }", "`maximum`?"),
        ("[tools.t]\nsql = {}\nparameters = §{ type = 'object', required = 'n' }", "not a valid JSON Schema"),
        ("[tools.t]\nhttp.url = 'http://x'\n§env = ['A']", "`headers_env`"),
        ("[pools.a]\ntools = ['search']\n[pools.b]\ntools = [§'search']", "already in the pool `a`"),
        ("[guards.g]\ndeny = ''\n§ask = ''", "do not go together"),
        ("[guards.g]\ndeny = §'{{ result }}'", "no variable `result`"),
        ("[guards.g]\ndeny = §false", "in quotes"),
        ("[guards.g]\ndeny = ''\ntools = §[]", "covers nothing"),
        ("[hooks.h]\nredact = [§'(']", "unclosed group"),
        ("§[webhook]\nurl = 'http://x'", "`secret_env` is missing"),
    ];
    let mut wrong = Vec::new();
    for (text, words) in cases {
        let before = text.split_once('§').unwrap().0;
        let place = (before.split('\n').count(), before.rsplit('\n').next().unwrap().chars().count() + 1);
        match parse(&format!("{}\n{BASE}", text.replace('§', ""))) {
            Err(e) if e.message.contains(words) && e.place.as_ref().is_some_and(|p| (p.line, p.column) == place) => {}
            other => wrong.push(format!("{text}\n=> {}", other.map_or_else(|e| e.to_string(), |_| "loads".into()))),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn a_pasted_secret_is_refused_and_not_repeated() {
    let lines = [
        "models.m = { model = 'm', api_key_env = 'SECRET' }",
        "models.m = { model = 'm', api_key_env = SECRET }",
        "models.m = { model = 'm', api_key = 'SECRET' }",
        "models.m = { modle = 'm', api_key_env = 'SECRET' }",
        "models.m = { model = 'm', apikey = 'SECRET' }",
        "models.m = { model = 'm', base_url = 'https://me:SECRET@example.com' }",
        "tools.t = { command = ['x'], env = ['SECRET'] }",
        "tools.t = { command = ['x'], env = ['A=SECRET'] }",
        "tools.t = { command = ['x'], env = { A = 'SECRET' } }",
        "tools.t.http = { url = 'http://x', headers = { X-Auth = 'SECRET' } }",
        "tools.t.http = { url = 'http://x', headers_env = { Authorization = 'Bearer SECRET' } }",
        "webhook = { url = 'http://x', secret_env = 'SECRET' }",
    ];
    for secret in ["sk-not-real", "gsk_aB3dE6gH9jK2mN5pQ8", "0123456789ABCDEF0123456789ABCDEF"] {
        for line in lines {
            let error = parse(&line.replace("SECRET", secret)).unwrap_err();
            assert!(!format!("{error} {error:?}").contains(&secret[3..]), "{error}");
        }
    }
}

#[test]
fn a_file_that_cannot_be_used_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("muster.toml");
    assert!(Config::load(&path).unwrap_err().to_string().contains("muster.toml: cannot read it: No such file"));
    let deep = format!("tools.t.sql = {{}}\ntools.t.parameters.x = {}{}", "[".repeat(70), "]".repeat(70));
    for (content, words) in
        [(&b""[..], "defines nothing"), (b"\n# caf\xe9", ":2:6: this is not UTF-8"), (deep.as_bytes(), "64 levels")]
    {
        std::fs::write(&path, content).unwrap();
        let error = Config::load(&path).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    std::fs::write(&path, BASE).unwrap();
    assert_eq!(Config::load(&path).unwrap().root, folder.path());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_loads_or_gives_a_printable_error_inside_it(
        which in any::<prop::sample::Index>(),
        at in any::<prop::sample::Index>(),
        cut in 0..12usize,
        inserted in "[\\[\\]{}\"'=.,$é\\x1b\n a1]{0,3}",
    ) {
        let mut text = which.get(&examples(CONFIG_PAGE)).to_string();
        let start = text.floor_char_boundary(at.index(text.len()));
        text.replace_range(start..text.floor_char_boundary(start + cut), &inserted);
        let printed = match parse(&text) {
            Ok(config) => config.explain(),
            Err(error) => {
                prop_assert!(error.place.as_ref().unwrap().line <= text.split('\n').count());
                error.to_string()
            }
        };
        prop_assert!(!printed.contains('\x1b'));
    }
}
