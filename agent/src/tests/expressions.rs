use super::driver::*;
use crate::expression::{Scope, from_json};
use crate::{Schema, Template};

fn render(template: Value) -> Result<String, String> {
    let x = json!({"n": 150, "f": 99.5, "big": u64::MAX, "text": "{{ 1 + 1 }}", "list": [1, 2]});
    Template::try_from(template)?.render(&mut Scope::new(|name| (name == "x").then(|| from_json(&x).into())))
}

#[test]
fn templates_give_values_and_text() {
    for (template, rendered) in [
        (json!({"a": "{{ x.list }}", "b": ["{{ x.n }}", "${{ x.n }}", 1]}), r#"{"a":[1,2],"b":[150,"$150",1]}"#),
        (json!("{{ x.text }}"), "{{ 1 + 1 }}"),
        (json!("{{ '{{' }} é }}"), "{{ é }}"),
        (json!("{{ {'b': 1, 'a': {'c': 2}} }}"), r#"{"a":{"c":2},"b":1}"#),
        (json!("{{ [x.n > 100.5, x.f > 100, x.f < 100, x.big > 100, x.n == 150.0] }}"), "[true,false,true,true,true]"),
        (json!("{{ x.big }}"), "18446744073709551615"),
        (json!("{{ x.list.map(n, n * 2) }}"), "[2,4]"),
        (json!(""), ""),
    ] {
        assert_eq!(render(template).as_deref(), Ok(rendered));
    }
}

#[test]
fn a_faulty_template_is_an_error_that_names_it() {
    for (template, complaint) in [
        ("{{ x.n", "has no `}}`"),
        ("{{ x. }}", "not valid CEL"),
        ("{{ x.missing }}", "`x.missing` failed"),
        ("{{ x.n / 0 }}", "failed"),
        ("{{ 9223372036854775807 + x.n }}", "failed"),
        ("{{ x.list[2] }}", "failed"),
        ("{{ x.text > 100 }}", "failed"),
        ("{{ 1.0 / 0.0 }}", "no JSON form"),
    ] {
        assert_has(render(template.into()).unwrap_err(), complaint);
    }
}

#[test]
fn a_form_that_refers_to_itself_or_outside_does_no_harm() {
    let circular = json!({"$defs": {"a": {"allOf": [{"$ref": "#/$defs/a"}]}}, "$ref": "#/$defs/a", "type": "string"});
    assert!(Schema::try_from(circular).and_then(|schema| schema.check(&json!(1))).is_err());
    assert!(Schema::try_from(json!({"$ref": "other.json"})).is_err());
}
