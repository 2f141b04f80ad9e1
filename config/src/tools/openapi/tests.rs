use std::path::Path;
use std::time::Instant;

use muster_proto::EffectClass::{Idempotent, Read, Write};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{Config, ConfigError, ToolKind};

const PETS: &str = r##"
openapi: 3.0.3
servers: [{url: "https://pets.example.com/v1"}]
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Key}
  parameters:
    Id: {name: id, in: path, required: true, description: The pet, schema: {type: integer}}
  schemas:
    Pet:
      type: object
      required: [id, name]
      properties:
        id: {type: integer, readOnly: true, minimum: -9223372036854776000}
        name: {type: string, pattern: "^[A-Z]", example: Rex}
        kilos: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 99, exclusiveMaximum: false}
        country: {type: string, nullable: true, enum: [NO, SE, 47]}
        mother: {nullable: true, allOf: [{$ref: "#/components/schemas/Pet"}]}
        young: {type: array, items: {$ref: "#/components/schemas/Pet"}}
        tag: {oneOf: [{type: string}, {type: string, maxLength: 9}], pattern: "(", required: true}
        nullable: {$ref: "#/components/schemas/Circle"}
    Circle: {type: boolean, allOf: [{$ref: "#/components/schemas/Circle"}]}
paths:
  /pets:
    post:
      operationId: pets/add
      summary: Add a pet
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}
      responses:
        200: {content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}}
  /pets/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: pets/get
      parameters:
        - {name: id, in: query, schema: {type: string}}
        - {name: "page[size]", in: query, schema: {type: integer}}
        - {name: x-key, in: header}
        - {name: Host, in: header}
    delete: {}
    put: {operationId: photo, requestBody: {content: {multipart/form-data: {}}}}
    patch: {operationId: split, requestBody: {$ref: "other.yaml#/Body"}}
    head: {operationId: far, servers: [{url: "https://other.example.com"}]}
"##;

fn import_file(path: &Path, more: &str) -> Result<Config, ConfigError> {
    Config::parse(&format!("[tools.t.openapi]\ndocument = '{}'\n{more}", path.display()), "muster.toml")
}

fn import(document: &str, more: &str) -> Result<Config, ConfigError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, document).unwrap();
    import_file(file.path(), more)
}

#[test]
fn operations_become_tools_with_the_effects_of_their_methods() {
    let config = import(PETS, "auth_env.key = 'PETS_KEY'").unwrap();
    let tools = &config.definitions.tools;
    let effects: Vec<_> = tools.iter().map(|(name, tool)| (name.as_str(), tool.effect)).collect();
    assert_eq!(effects, [("t.pets_add", Write), ("t.pets_get", Read), ("t.delete_pets_id", Idempotent)]);
    assert!(tools.values().all(|tool| tool.untrusted && tool.returns.is_none()));
    let (id, size) = (json!({"type": "integer", "description": "The pet"}), json!({"type": "integer"}));
    let properties = json!({"id": id, "id_2": {"type": "string"}, "page_size": size});
    assert_eq!(tools["t.pets_get"].parameters.source()["properties"], properties);
    assert!(config.explain().contains("OpenAPI at https://pets.example.com (operations left out: 3)"));
    assert_eq!(config.missing_secrets(None), ["PETS_KEY"]);

    let saved_on_windows = format!("\u{feff}{}", PETS.replace('\n', "\r\n"));
    let chosen = import(&saved_on_windows, "operations = ['pets/*', 'pets_get']").unwrap().definitions.tools;
    assert_eq!(chosen.keys().collect::<Vec<_>>(), ["t.pets_add", "t.pets_get"]);
}

#[test]
fn a_recursive_schema_of_version_3_0_checks_what_it_means() {
    let schema = import(PETS, "").unwrap().definitions.tools["t.pets_add"].parameters.clone();
    let check = |mut pet: Value| {
        pet["name"] = pet.get("name").cloned().unwrap_or(json!("Rex"));
        schema.check(&json!({"body": {"name": "Bo", "young": [{"name": "Al", "mother": pet}]}})).is_ok()
    };
    assert!(check(json!({"kilos": 99, "country": null, "mother": null, "tag": "a", "nullable": true})));
    assert!(check(json!({"country": "NO"})) && check(json!({"country": "47"})));
    for wrong in [json!({"name": "rex"}), json!({"kilos": 0}), json!({"country": "DK"}), json!({"young": null})] {
        assert!(!check(wrong.clone()), "{wrong}");
    }
    assert!(schema.check(&json!({})).is_err() && schema.source()["$defs"]["Pet"]["properties"].get("id").is_none());
}

#[test]
fn a_bound_in_quotes_still_holds() {
    let config = import(&PETS.replace("maximum: 99", "maximum: '99'"), "").unwrap();
    let fits = |kilos| {
        config.definitions.tools["t.pets_add"]
            .parameters
            .check(&json!({"body": {"name": "Bo", "kilos": kilos}}))
            .is_ok()
    };
    assert_eq!([99, 100].map(fits), [true, false]);
}

#[test]
fn a_vast_or_deep_schema_is_left_open_at_its_far_end() {
    let link = |number: usize| json!({"$ref": format!("#/components/schemas/S{}", number % 5000)});
    let schema =
        |number: usize| json!({"type": "object", "properties": {"a": link(number + 1), "b": link(number * 7)}});
    let schemas: Value = (0..5000).map(|number| (format!("S{number}"), schema(number))).collect();
    let deep = (0..55).fold(link(0), |inner, _| json!({"properties": {"a": inner}}));
    let post = |schema| json!({"post": {"requestBody": {"content": {"application/json": {"schema": schema}}}}});
    let paths = json!({"/vast": post(link(0)), "/deep": post(deep)});
    let document = json!({"openapi": "3.1.1", "components": {"schemas": schemas}, "paths": paths});
    let definitions = import(&document.to_string(), "base_url = 'http://x'").unwrap().definitions;
    let schema = &definitions.tools["t.post_vast"].parameters;
    assert!(schema.check(&json!({"body": {"a": {"b": {}}}})).is_ok());
    assert!(schema.check(&json!({"body": {"a": {"b": 1}}})).is_err());
    let stored = serde_json::to_string(&definitions).unwrap();
    assert!(stored.len() < 64 << 10 && serde_json::from_str::<muster_agent::Definitions>(&stored).is_ok());
}

#[test]
fn what_cannot_be_imported_says_why() {
    let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    for (document, more, words) in [
        (PETS, "operations = ['pets_ad']", "Did you mean `pets_add`?"),
        (PETS, "operations = ['photo']", "its body is multipart"),
        (PETS, "operations = ['split']", "`other.yaml#/Body` is outside the document"),
        (PETS, "operations = ['far']", "has its own server"),
        (PETS, "operations = []", "no operation to import"),
        (PETS, "auth_env.keys = 'A'", "no security scheme `keys`. Did you mean `key`?"),
        (&PETS.replace("https://pets.example.com", ""), "", "Set `base_url`"),
        (&PETS.replace("/pets/{id}", "/{pet}"), "operations = ['pets_get']", "does not describe"),
        ("swagger: '2.0'", "", "Swagger 2"),
        ("openapi: 4.0.0", "", "reads 3.0 and 3.1"),
        ("{\n\"openapi\": }", "", "not valid JSON: expected value at line 2"),
        ("openapi: 3.0.0\npaths: [", "", "line 2"),
        (&format!("a0: &a0 x\n{laughs}"), "", "not valid YAML"),
        (&"- ".repeat(100_000), "", "not valid YAML"),
    ] {
        let error = import(document, more).map(drop).unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
}

#[test]
#[ignore = "imports the documents whose paths are in OPENAPI_DOCUMENTS, separated by colons"]
fn public_documents_import() {
    for path in std::env::split_paths(&std::env::var_os("OPENAPI_DOCUMENTS").expect("OPENAPI_DOCUMENTS is not set")) {
        let started = Instant::now();
        let config = import_file(&path, "base_url = 'http://localhost'").unwrap_or_else(|error| panic!("{error}"));
        let (time, tools) = (started.elapsed(), config.definitions.tools.len());
        let ToolKind::Http(settings) = &config.tools["t"].kind else { panic!("not an HTTP tool") };
        let stored = serde_json::to_string(&config.definitions).unwrap();
        assert_eq!(serde_json::from_str::<muster_agent::Definitions>(&stored).unwrap().tools.len(), tools);
        let (bytes, left_out) = (path.metadata().unwrap().len(), settings.left_out);
        println!(
            "{}: {bytes} bytes, {tools} tools, {left_out} left out, {} bytes stored, {time:.2?}",
            path.display(),
            stored.len()
        );
    }
}

fn pointers(value: &Value, here: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.replace('/', "~1"), field)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    children
        .into_iter()
        .flat_map(|(name, child)| pointers(child, &format!("{here}/{name}")))
        .chain([here.to_owned()])
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_scrambled_document_gives_tools_that_check_arguments_or_an_error_with_its_place(
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<prop::sample::Index>(), 0..8_usize), 1..5),
    ) {
        let mut document = super::yaml::parse(PETS).unwrap();
        for (to, from, how) in changes {
            let places = pointers(&document, "");
            let from = from.get(&places);
            let odd = [json!({"$ref": format!("#{from}")}), json!(null), json!(-1), json!("{é"), json!([]), json!({})];
            let value = odd.get(how).unwrap_or(document.pointer(from).unwrap()).clone();
            *document.pointer_mut(to.get::<String>(&places)).unwrap() = value;
        }
        match import(&document.to_string(), "") {
            Ok(config) => prop_assert!(config.definitions.tools.values().all(|tool| tool.parameters.check(&json!(1)).is_err())),
            Err(error) => prop_assert!(error.place.is_some()),
        }
    }
}
